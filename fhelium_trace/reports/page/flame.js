// The flame graph. Callers are above what they call, and each frame is a button.

const FRAME_HEIGHT = 22, LEAST_FRAME_WIDTH = 3, LEAST_LABEL_WIDTH = 28; // in pixels

function frameLabel({ name, short }) {
  return !short ? name : name && name !== "<module>" ? `${name} ${short}` : short;
}

// A frame has the colour of the cause that takes most of its time.
function frameTone({ parts }, view) {
  return ranked(parts, view, ({ ending }) => ending.tone)[0][0];
}

// The ids of the frames from the root to the node.
function idsOf(node) {
  const ids = [];
  for (; node.outer; node = node.outer) ids.push(node.frame.id);
  return ids.reverse();
}

class FlameGraph {
  constructor(profile) {
    this.profile = profile;
    this.graph = html("div", { class: "frames", role: "group", "aria-label": "Flame graph", onkeydown: (event) => this.onKey(event) });
    this.caption = html("p", { class: "quiet" });
    this.about = html("div", { class: "about", "aria-live": "polite" });
    this.parts = [profile.controls("flame"), this.caption, html("div", {}, this.graph, this.about)];
  }

  // The node at that path. If this view has no such path, a node of the last of its lines that it has.
  find(ids) {
    const lines = ids.filter((id) => typeof id === "number");
    return ids.reduce((node, id) => node?.child(id), this.root)
      ?? lines.reduceRight((found, id) => found ?? this.root.find(id), null) ?? this.root;
  }

  // Without a zoom of the reader's, a chosen line that is too narrow to be seen is zoomed into.
  draw() {
    const { view } = this.profile, shown = [view.thread, view.measure, view.withSetup, view.isUnfolded].join();
    if (shown !== this.shown) [this.shown, this.root] = [shown, CallNode.root(view)];
    const { root } = this, line = view.line == null ? null : root.find(view.line);
    const isSmall = line && (line.ns / root.ns) * pageWidth() < LEAST_LABEL_WIDTH;
    this.zoomed = view.zoom ? this.find(view.zoom) : isSmall ? line : root;
    const hadFocus = this.graph.contains(document.activeElement);
    this.drawFrames();
    this.choose(view.zoom ? this.zoomed : line ?? root, hadFocus);
    const unwatched = timeOf(root.parts.filter(({ row }) => !row.isWatched), view, HOST);
    this.caption.textContent = `A frame is as wide as its ${view.measure}, and has the colour of its main cause.`
      + " Press one to zoom in, or a caller to zoom out. Arrow keys move, and Esc shows all."
      + (view.measure === IDLE && unwatched ? ` Whether the GPU idled is not known for ${duration(unwatched)} of the host time.` : "");
  }

  drawFrames() {
    const { zoomed } = this, pixels = pageWidth() / zoomed.ns, boxes = [];
    const place = (depth, left, ns) =>
      `top:${depth * FRAME_HEIGHT}px;left:${(100 * left) / zoomed.ns}%;width:${(100 * ns) / zoomed.ns}%`;
    this.buttons = new Map();
    const add = (node, left, ns) => {
      const classes = [node.frame.isOwn && "own", node.frame.tone && "ending", node.depth < zoomed.depth && "caller"];
      const label = frameLabel(node.frame), button = toned("button", frameTone(node, this.profile.view), {
        type: "button", tabindex: -1, class: classes.filter(Boolean).join(" "), style: place(node.depth, left, ns),
        "aria-label": `${label}: ${duration(node.ns)}`, onclick: () => this.zoom(node),
      }, ns * pixels >= LEAST_LABEL_WIDTH && html("span", {}, label, " ", html("small", {}, duration(node.ns))));
      this.buttons.set(node, button);
      boxes.push(button);
    };
    for (let node = zoomed.outer; node; node = node.outer) add(node, 0, zoomed.ns);
    boxes.reverse();
    let deepest = 0;
    for (const waiting = [[zoomed, 0]]; waiting.length;) {
      const [node, start] = waiting.pop();
      add(node, start, node.ns);
      deepest = Math.max(deepest, node.depth + Math.min(1, node.children.length));
      let left = start;
      for (const child of node.children.filter(({ ns }) => ns * pixels >= LEAST_FRAME_WIDTH)) {
        waiting.push([child, left]);
        left += child.ns;
      }
      const narrow = start + sum(node.children.map(({ ns }) => ns)) - left;
      if (narrow) boxes.push(html("span", { class: "narrow", style: place(node.depth + 1, left, narrow) }));
    }
    this.graph.replaceChildren(...boxes);
    this.graph.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
    this.graph.classList.toggle("tall", deepest * FRAME_HEIGHT > innerHeight / 2);
  }

  zoom(node) {
    this.profile.change({ zoom: idsOf(node), line: null });
    this.choose(this.zoomed, true);
  }

  // The chosen frame is the graph's one stop for the Tab key.
  choose(node, withFocus) {
    const [before, button] = [this.buttons.get(this.chosen), this.buttons.get(node)];
    if (before) filled(before, { tabindex: -1, "aria-current": false }, []);
    filled(button, { tabindex: 0, "aria-current": true }, []);
    this.chosen = node;
    this.about.replaceChildren(...this.describe(node).filter(Boolean));
    if (withFocus) button.focus();
  }

  describe({ frame, parts, ns }) {
    const { view } = this.profile, whole = this.root.ns;
    const others = this.profile.measures(view).filter((measure) => measure !== view.measure && !frame.tone);
    const unfold = () => {
      this.profile.change({ isUnfolded: true });
      this.goToChosen();
    };
    return [
      html("p", {}, html("b", {}, frame.tone && frame.tone !== "kernel" ? term(frame.name) : frame.name || frame.short), ": ",
        html("b", {}, duration(ns)), ` of ${view.measure}, ${percent(ns / whole)} of all`,
        others.map((measure) => ` · ${measure} ${timeCell(measuredTime(parts, view, measure))}`)),
      (frame.place || frame.text) && sourceLine(frame.place, frame.text),
      !frame.tone && causeList(parts, view),
      frame.isFolded && link("Show the library's frames", unfold),
    ];
  }

  // Left and right go along a row, also to the frames of other callers.
  onKey(event) {
    const { chosen } = this, drawn = (node) => this.buttons.has(node);
    const row = [...this.buttons].filter(([{ depth }]) => depth === chosen.depth)
      .sort(([, a], [, b]) => a.offsetLeft - b.offsetLeft).map(([node]) => node);
    const moves = {
      ArrowUp: chosen.outer, ArrowDown: chosen.children.find(drawn),
      ArrowLeft: row[row.indexOf(chosen) - 1], ArrowRight: row[row.indexOf(chosen) + 1],
    };
    if (event.key === "Escape") this.zoom(this.root);
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    if (moves[event.key]) this.choose(moves[event.key], true);
  }

  goToChosen() {
    const button = this.buttons.get(this.chosen);
    button.focus({ preventScroll: true });
    button.scrollIntoView({ block: "center" });
  }
}

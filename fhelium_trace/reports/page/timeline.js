// The timeline of a step: lanes of bars on one axis, in a window that scrolls when zoomed in.

const MOST_ZOOM = 512, LEAST_LABELLED_WIDTH = 24, TICK_WIDTH = 90, LISTED_GAPS = 3; // widths in pixels
// Any other first word of a bar's looks is a cause.
const BAR_KEYS = { call: "region", idle: "GPU idle", unknown: "not known" };
const LOOKS_KEYS = {
  estimated: "hatched: estimated", foreign: "pale: launched outside this step", returned: "the step ends on the host",
};

function stepBars({ bars }, lane) {
  const { texts, lines } = data.steps;
  const part = ([name, line, remark, us]) =>
    ({ name: texts[name], line: lines[line], remark: (us == null ? "" : `for ${microseconds(us)}; `) + texts[remark] });
  return bars.map(([start, end, looks, name, line, remark, filled, parts], index) => ({
    start, end, filled, lane, index, looks: texts[looks].split(" "), lineNumber: line, ...part([name, line, remark]), parts: parts?.map(part),
  }));
}

function isWholeGap({ parts, filled }) {
  return parts && filled === 1;
}

function microseconds(us) {
  return duration(us * 1e3);
}

class StepTimeline {
  constructor(section) {
    const { timelines, notes } = data.steps;
    const button = (text, label, onclick) => html("button", { type: "button", "aria-label": label, onclick }, text);
    this.chooser = html("select", { "aria-label": "Timeline of", onchange: () => this.show(+this.chooser.value, 0) },
      timelines.map(({ name }, value) => html("option", { value }, withoutMiddle(name, 60))));
    this.switches = html("div", { class: "switch", role: "group", "aria-label": "Step" });
    this.words = html("p");
    this.board = html("div", { class: "board" });
    this.window = html("div", {
      class: "window", tabindex: 0, role: "application",
      "aria-label": "Timeline. The arrow keys choose a bar, and plus and minus zoom.",
      onkeydown: (event) => this.press(event), onscroll: () => this.drawAxis(),
    }, this.board);
    this.window.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    this.chosenWords = html("div", { class: "chosen-bar", role: "status" });
    this.gaps = html("div", { class: "gaps" });
    this.legend = html("figcaption");
    filled(section, {}, [
      html("div", { class: "tools" }, html("label", {}, "of ", this.chooser), this.switches,
        html("div", { class: "switch", role: "group", "aria-label": "Zoom" },
          button("−", "Zoom out", () => this.zoomBy(1 / 2)), button("+", "Zoom in", () => this.zoomBy(2)),
          button("Fit", "Fit the step", () => this.zoomBy(0)))),
      this.words, html("figure", {}, this.window, this.legend), this.chosenWords, this.gaps,
      notes.map((text) => html("p", { class: "quiet" }, text)),
    ]);
    this.show(0, 0);
    new ResizeObserver(() => requestAnimationFrame(() => this.zoomBy(1))).observe(this.window);
  }

  show(timeline, number) {
    const { steps } = data.steps.timelines[timeline], hadFocus = this.switches.contains(document.activeElement);
    this.step = steps[number];
    this.lanes = this.step.lanes.map(stepBars);
    this.chooser.value = timeline;
    this.switches.replaceChildren(...steps.map(({ name }, at) => html("button",
      { type: "button", "aria-pressed": at === number, onclick: () => this.show(timeline, at) }, name)));
    if (hadFocus) this.switches.children[number].focus();
    this.words.textContent = this.step.words;
    this.drawLanes();
    const bars = this.lanes.flat(), looks = new Set(bars.flatMap((bar) => bar.looks));
    if (this.step.hostEnd < this.step.length) looks.add("returned");
    this.legend.replaceChildren(
      ...[...new Set(bars.map((bar) => bar.looks[0]))].map((tone) =>
        toned("span", tone, { class: `key ${tone === "gpu-wait" ? "on-host" : ""}` }, BAR_KEYS[tone] ?? term(tone))),
      ...Object.entries(LOOKS_KEYS).filter(([name]) => looks.has(name)).map(([name, label]) => key(name, label)));
    const longest = (some) => [...some].sort((a, b) => this.shownLength(b) - this.shownLength(a));
    const gaps = longest(bars.filter(isWholeGap)).slice(0, LISTED_GAPS);
    this.gaps.replaceChildren(...(gaps.length < 2 ? [] : ["The longest gaps: ",
      ...gaps.map((gap) => link(microseconds(gap.end - gap.start), () => this.choose(gap)))]));
    this.zoom = 1;
    this.zoomBy(1);
    const hostLane = this.step.lanes.findIndex(({ name }) => name === "host");
    const { queued, length } = this.step, ownWork = bars.find(({ start, looks }) => start >= queued - 1 && looks[0] === "kernel");
    this.choose(queued ? ownWork : gaps[0] ?? longest(this.lanes[hostLane] ?? bars)[0]);
    if (!queued) return;
    this.zoomBy(length / (length - queued) / 2);
    this.window.scrollLeft = this.board.clientWidth;
  }

  shownLength({ start, end }) {
    return Math.min(end, this.step.length) - Math.max(start, 0);
  }

  placed(bar) {
    const percent = (us) => `${(100 * us) / this.step.length}%`;
    return `left:${percent(Math.max(0, bar.start))};width:${percent(this.shownLength(bar))}`;
  }

  drawLanes() {
    const { hostEnd, length, lanes } = this.step;
    this.axis = html("div", { class: "axis", "aria-hidden": true });
    this.marker = html("div", { class: "marker" });
    this.board.replaceChildren(this.axis, html("div", { class: "lanes" }, [
      this.lanes.flat().filter(isWholeGap).map((gap) => html("div", { class: "shade", style: this.placed(gap) })),
      this.marker,
      hostEnd < length && html("div", { class: "host-end", style: `left:${(100 * hostEnd) / length}%` }),
      lanes.map(({ name }, lane) => [
        name && html("div", { class: "lane-name" }, name),
        html("div", { class: "lane", onclick: (event) => this.chooseNear(lane, this.timeAt(event.clientX)) },
          this.lanes[lane].map((bar) => (bar.node = toned("div", bar.looks[0],
            { class: ["span", ...bar.looks.slice(1)].join(" "), style: `${this.placed(bar)};--filled:${bar.filled}` })))),
      ]),
    ]));
  }

  timeAt(clientX) {
    const { left, width } = this.board.getBoundingClientRect();
    return ((clientX - left) / width) * this.step.length;
  }

  // Only the ticks in view are drawn: zoomed in, there would be thousands.
  drawAxis() {
    const width = this.board.clientWidth, { length } = this.step, { scrollLeft, clientWidth } = this.window;
    if (!width) return;
    const rough = (length * TICK_WIDTH) / width, decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough), ticks = [];
    const [unit, size] = length >= 1e6 ? ["s", 1e6] : length >= 1e3 ? ["ms", 1e3] : ["µs", 1];
    const digits = Math.max(0, Math.ceil(-Math.log10(step / size) - 1e-9));
    for (let n = Math.floor(((scrollLeft / width) * length) / step); ; n++) {
      const x = ((n * step) / length) * width;
      if (x > Math.min(scrollLeft + clientWidth, width - TICK_WIDTH * 0.7)) break;
      ticks.push(html("span", { style: `left:${x}px` }, n ? `${((n * step) / size).toFixed(digits)} ${unit}` : "0"));
    }
    this.axis.replaceChildren(...ticks);
  }

  // The time at `anchor`, or else the chosen bar, stays where it is.
  zoomBy(factor, anchor = this.chosen && Math.max(0, this.chosen.start) + this.shownLength(this.chosen) / 2) {
    const share = (anchor ?? 0) / this.step.length, { scrollLeft, clientWidth } = this.window;
    const offset = Math.min(clientWidth, Math.max(0, share * this.board.clientWidth - scrollLeft));
    this.zoom = Math.min(MOST_ZOOM, Math.max(1, this.zoom * factor));
    this.board.style.width = `${100 * this.zoom}%`;
    const width = clientWidth * this.zoom;
    if (factor !== 1) this.window.scrollLeft = share * width - offset;
    for (const bar of this.lanes.flat()) {
      const pixels = (this.shownLength(bar) / this.step.length) * width, hasRoom = pixels >= LEAST_LABELLED_WIDTH && bar.filled > 0.8;
      bar.node.style.setProperty("--pixels", pixels.toFixed(2));
      if (hasRoom !== bar.node.hasChildNodes()) bar.node.replaceChildren(...(hasRoom ? [html("span", {}, bar.name)] : []));
    }
    this.drawAxis();
  }

  turnWheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.zoomBy(2 ** Math.max(-1, Math.min(1, -event.deltaY / 100)), this.timeAt(event.clientX));
  }

  // A bar can be narrower than a finger, so the nearest one is meant.
  chooseNear(lane, us) {
    const distance = ({ start, end }) => Math.max(start - us, us - end, 0);
    if (this.lanes[lane]?.length) this.choose(this.lanes[lane].reduce((a, b) => (distance(b) < distance(a) ? b : a)));
  }

  press(event) {
    const { lane, index, start } = this.chosen ?? {}, own = this.lanes[lane];
    const middle = () => Math.max(0, start) + this.shownLength(this.chosen) / 2;
    const action = own && !event.ctrlKey && !event.metaKey && !event.altKey && {
      ArrowLeft: () => this.choose(own[index - 1] ?? this.chosen),
      ArrowRight: () => this.choose(own[index + 1] ?? this.chosen),
      Home: () => this.choose(own[0]),
      End: () => this.choose(own.at(-1)),
      ArrowUp: () => this.chooseNear(lane - 1, middle()),
      ArrowDown: () => this.chooseNear(lane + 1, middle()),
      "+": () => this.zoomBy(2), "=": () => this.zoomBy(2), "-": () => this.zoomBy(1 / 2), 0: () => this.zoomBy(0),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  choose(bar) {
    this.chosen?.node.classList.remove("chosen");
    this.chosen = bar;
    this.marker.hidden = !bar;
    if (!bar) return this.chosenWords.replaceChildren();
    bar.node.classList.add("chosen");
    this.marker.style.cssText = this.placed(bar);
    const { offsetLeft, offsetWidth } = bar.node, { scrollLeft, clientWidth } = this.window;
    if (offsetLeft + offsetWidth < scrollLeft || offsetLeft > scrollLeft + clientWidth)
      this.window.scrollLeft = offsetLeft - clientWidth / 3;
    const when = `${bar.looks.includes("estimated") ? "about " : ""}${microseconds(bar.end - bar.start)}, `
      + (bar.start < 0 ? "since before this step" : `starting at ${bar.start ? microseconds(bar.start) : 0}`);
    const told = ({ name, line, remark }) => [
      html("p", {}, html("b", {}, name), remark && ` ${remark}`),
      line && sourceLine(...line),
    ];
    const title = { ...bar, name: isWholeGap(bar) ? "GPU idle" : bar.name, remark: [when, bar.remark].filter(Boolean).join("; ") };
    const hasHost = bar.parts?.some(({ remark }) => remark);
    this.chosenWords.replaceChildren(html("div", {}, told(title),
      bar.parts && html("p", { class: "quiet" }, hasHost ? "Meanwhile, on the host:" : "No sample of the host fell here."),
      bar.parts?.map(told)));
  }

  // Goes to a finding's place.
  reveal({ timeline, step, bar }) {
    this.show(timeline, step);
    const wanted = bar && this.lanes.flat().find(({ start, lineNumber, looks }) =>
      start === bar.start && lineNumber === bar.line && looks.includes("on-host") !== bar.onGpu);
    if (wanted) this.choose(wanted);
    this.window.focus({ preventScroll: true });
    this.window.closest("section").scrollIntoView({ block: "start" });
  }
}

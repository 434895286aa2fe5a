// What the heaviest lines and the flame graph show, and the controls that both have for it.

class Profile {
  constructor(pageState) {
    this.pageState = pageState;
    this.measuresOf = new Map(Object.keys(data.profile.threads).map((thread) => [thread,
      data.profile.measures.filter((measure) => timeOf(partsIn({ thread }), { withSetup: true }, measure))]));
    this.threads = [...this.measuresOf.keys()].filter((thread) => this.measures({ thread }).length);
    this.drawControls = [];
    this.lines = new HeaviestLines(this);
    this.flame = new FlameGraph(this);
    pageState.onRestore(() => this.draw());
  }

  // Those that the thread has time in.
  measures({ thread }) {
    return this.measuresOf.get(thread);
  }

  // Set-up is shown whether or not it is asked for if there is nothing else.
  settled(wanted) {
    const thread = this.threads.includes(wanted.thread) ? wanted.thread : this.threads[0];
    const measures = this.measures({ thread }), measure = measures.includes(wanted.measure) ? wanted.measure : measures[0];
    const [steady, whole] = [false, true].map((withSetup) =>
      timeOf(partsIn({ thread }), { withSetup }, measure === KERNELS ? HOST : measure));
    const withSetup = Boolean(wanted.withSetup) || !steady;
    return { ...wanted, thread, measure, withSetup, isUnfolded: Boolean(wanted.isUnfolded), hasBoth: steady && steady < whole };
  }

  // `line` is the chosen line's number, and `zoom` the ids of the frames down to the widest.
  get wanted() {
    return this.pageState.now.profile ?? { withSetup: !data.profile.repeats };
  }

  change(changes, options) {
    this.pageState.change({ profile: { ...this.wanted, ...changes } }, options);
    this.draw();
  }

  draw() {
    this.view = this.settled(this.wanted);
    for (const draw of this.drawControls) draw(this.view);
    this.lines.draw();
    this.flame.draw();
  }

  // `part` is the table or the graph.
  go(changes, part) {
    this.change(changes, { isJump: true });
    part.goToChosen();
  }

  // Goes to a finding's line, in the first view in which that line has time.
  reveal(line, thread, cause, part) {
    const own = PARTS.filter(({ row }) => row.line === line);
    const views = [thread, ...this.threads].flatMap((whose) => [cause === "kernel" ? KERNELS : HOST, HOST, KERNELS]
      .flatMap((measure) => [!data.profile.repeats, true].map((withSetup) => ({ thread: whose, measure, withSetup }))));
    const view = views.find((each) => timeOf(own.filter(({ row }) => row.thread === each.thread), each, each.measure));
    this.go({ ...view, line, zoom: null }, part);
  }

  // Each control is made once and then updated, so that it keeps the focus.
  controls(owner) {
    const switches = (label, field, names, isOffered) => {
      const buttons = Object.entries(names).map(([value, name]) =>
        html("button", { type: "button", value, onclick: () => this.change({ [field]: value }) }, name));
      const group = html("div", { class: "switch", role: "group", "aria-label": label }, buttons);
      this.drawControls.push((view) => {
        for (const each of buttons) filled(each, { "aria-pressed": each.value === view[field] }, []).hidden = !isOffered(each.value, view);
        group.hidden = buttons.filter(({ hidden }) => !hidden).length < 2;
      });
      return group;
    };
    const checkbox = (name, field, isOffered) => {
      const box = html("input", { type: "checkbox", onchange: () => this.change({ [field]: box.checked }) });
      const label = html("label", {}, box, ` ${name}`);
      this.drawControls.push((view) => ([box.checked, label.hidden] = [view[field], !isOffered(view)]));
      return label;
    };
    const measures = Object.fromEntries(data.profile.measures.map((name) => [name, name]));
    const whose = html("span", { class: "quiet" });
    this.drawControls.push((view) => (whose.textContent =
      `The ${data.profile.threads[view.thread]}${view.thread === "main" ? "" : ", summed"}: `
      + (view.withSetup ? "the whole run." : "steady work.")
      + (!view.withSetup && this.measures(view).includes(KERNELS) ? " Kernel time includes set-up." : "")));
    return html("div", { class: "tools" },
      switches("Measure", "measure", measures, (measure, view) => this.measures(view).includes(measure)),
      switches("Threads", "thread", data.profile.threads, (thread) => this.threads.includes(thread)),
      checkbox("with set-up", "withSetup", (view) => view.hasBoth),
      owner === "flame" && checkbox("library frames", "isUnfolded", () => true),
      whose);
  }
}

// The table of the heaviest lines.

const LEADING_LINES = 8, MORE_LINES = 40, MOST_CAUSES = 3, LEAST_CAUSE_SHARE = 0.02, NEARLY_ALL = 0.95;
const LEAST_LEADING_SHARE = 0.002; // of the heaviest line

function timeCell(ns) {
  return ns == null ? "-" : ns ? duration(ns) : "0";
}

// The parts' causes or kernels, greatest first, with the library function that took most of each.
function causeList(parts, view) {
  const all = ranked(parts, view, ({ ending }) => ending.id), whole = sum(all.map(([, , ns]) => ns));
  const named = all.filter(([, , ns], at) => at < MOST_CAUSES && (!at || ns >= LEAST_CAUSE_SHARE * whole));
  const rest = whole - sum(named.map(([, , ns]) => ns));
  return html("ul", { class: "causes" },
    named.map(([, own, ns]) => {
      const { name, tone } = own[0].ending, [[inside, , insideNs]] = ranked(own, view, (part) => part.inside);
      const where = inside && insideNs > ns / 2 && `${insideNs < NEARLY_ALL * ns ? ", mostly" : ""} in ${inside}`;
      return toned("li", tone, { class: "key" }, `${duration(ns)}\u00a0`, tone === "kernel" ? name : [term(name), where]);
    }),
    rest >= LEAST_CAUSE_SHARE * whole && html("li", { class: "quiet" }, `${duration(rest)} others`));
}

// As in the text report, a row's bytes are divided between set-up and steady work as its time is.
function copiedBytes(parts, view) {
  return sum([...grouped(parts.filter(({ row }) => row.copied), ({ row }) => row)].map(([row, own]) =>
    (row.copied * timeOf(own, view, HOST)) / (timeOf(own, { withSetup: true }, HOST) || 1)));
}

class HeaviestLines {
  constructor(profile) {
    this.profile = profile;
    this.body = html("div");
    this.parts = [profile.controls("lines"), this.body];
    this.count = 0; // until the reader asks for more than the leading lines
  }

  columns(view) {
    const time = (measure) => [measure, (parts) => timeCell(measuredTime(parts, view, measure))];
    const [host, idle, kernels] = data.profile.measures.map((each) => this.profile.measures(view).includes(each));
    return [
      host && time(HOST),
      host && data.wall && ["share", (parts) => percent(timeOf(parts, view, HOST) / data.wall)],
      idle && time(IDLE),
      kernels && time(KERNELS),
      copiedBytes(partsIn(view), view) && ["copied", (parts) => {
        const bytes = copiedBytes(parts, view);
        return bytes >= 1 && size(bytes);
      }],
    ].filter(Boolean);
  }

  // The chosen line is listed even if it is not among the heaviest.
  draw() {
    const { view } = this.profile, all = ranked(partsIn(view), view, ({ row }) => row.line), columns = this.columns(view);
    const count = this.count || all.slice(0, LEADING_LINES).filter(([, , ns]) => ns >= LEAST_LEADING_SHARE * all[0][2]).length;
    const isListed = ([line], at) => at < count || line === view.line;
    const listed = all.filter(isListed), rest = all.filter((each, at) => !isListed(each, at));
    const figures = (parts) => columns.map(([, cell]) => cell(parts));
    const rows = listed.map(([line, parts, ns]) => [
      this.lineCell(FRAMES[line]), ...figures(parts), [this.bar(parts, ns / all[0][2]), causeList(parts, view)],
    ]);
    const more = () => {
      this.count = count + MORE_LINES;
      this.draw();
      byId(`line-${rest[0][0]}`).focus();
    };
    const restName = `${WHOLE.format(rest.length)} more line${rest.length === 1 ? "" : "s"}`;
    if (rest.length) rows.push([link(restName, more), ...figures(rest.flatMap(([, parts]) => parts)), ""]);
    const headings = ["line", ...columns.map(([name]) => name), view.measure === KERNELS ? "kernels" : "cause"];
    this.body.replaceChildren(textTable(headings, rows, ["long", ...columns.map(() => ""), "long"]));
    this.body.querySelector(`#line-${view.line}`)?.closest("tr").classList.add("chosen");
  }

  lineCell(frame) {
    const { profile } = this, name = link(frame.short, () => profile.go({ line: frame.id, zoom: null }, profile.flame));
    name.id = `line-${frame.id}`;
    return [name, " ", html("span", { class: "quiet" }, frame.name), frame.text && html("code", {}, frame.text)];
  }

  bar(parts, share) {
    const causes = ranked(parts, this.profile.view, ({ ending }) => ending.tone), [[, , most]] = causes;
    return html("div", { class: "stack", style: `width:${100 * share}%` },
      causes.map(([tone, , ns]) => toned("span", tone, { style: `flex:${ns / most}` })));
  }

  goToChosen() {
    const name = byId(`line-${this.profile.view.line}`);
    name?.focus({ preventScroll: true });
    (name ?? this.body).scrollIntoView({ block: "center" });
  }
}

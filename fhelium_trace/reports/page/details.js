// What opens under a region's row.

function clockTable(region) {
  const rows = Object.entries(region.clocks).map(([name, { count, figures }]) =>
    [CLOCK_NAMES[name], WHOLE.format(count), ...figures.map((ns) => duration(ns))]);
  const headings = ["clock", "calls", "total", "mean", "min", "p50", "p90", "p99", "p99.9", "max"];
  return rows.length ? textTable(headings, rows) : null;
}

// All bars share one scale, on which the mean host time also fits.
function breakdown(region) {
  if (!region.activity) return null;
  const { calls, mode, ...groups } = region.activity;
  const filled = Object.entries(groups).filter(([, bars]) => bars.length);
  const times = filled.flatMap(([, bars]) => bars.map(([, ns]) => ns));
  const longest = greatest([1, region.clocks.host?.figures[MEAN] ?? 0, ...times]);
  const bar = (kind) => ([name, ns, remark, title]) => html("div", { class: `part ${kind}` },
    html("span", title ? { title } : {}, name),
    html("span", { class: "quiet" }, remark),
    html("span", {}, duration(ns)),
    html("span", { class: "length", style: `width:${(100 * ns) / longest}%` }));
  return html("div", { class: "charts breakdown" }, filled.map(([title, bars]) => html("figure", {},
    html("figcaption", {}, `${title}, mean of ${WHOLE.format(calls)} in mode ${mode}`),
    bars.map(bar(title === "On the host" ? "host" : "device")))));
}

function lineTable(lines) {
  const headings = ["line", "", "kind", "calls", "host", "for kernels", "copied", "unchanged"];
  const rows = lines.map(([place, text, ...rest]) => [place, html("code", {}, text), ...rest]);
  return rows.length && textTable(headings, rows, ["long", "long", "words", "", "", "", "", ""]);
}

function slowTable(region) {
  const rows = region.slow.map(([number, atMs, ns, cause]) =>
    [WHOLE.format(number), duration(atMs * 1e6), duration(ns), cause]);
  return rows.length && textTable(["slow call", "at", "host", "cause"], rows, ["", "", "", "words"]);
}

function details(region) {
  return [
    html("p", {}, html("b", {}, `${region.path}: ${region.verdict}. `), `${region.reason} ${region.advice}`),
    html("p", { class: "quiet" }, region.facts.join(" · ")),
    clockTable(region),
    breakdown(region),
    lineTable(region.lines),
    slowTable(region),
    html("div", { class: "charts" },
      percentileChart(region), region.clocks.host && timeChart(region), rankChart(region)),
  ];
}

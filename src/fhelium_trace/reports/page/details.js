// What opens under a region's row.

function clockTable(region) {
  const rows = Object.entries(region.clocks).map(([name, { count, figures }]) =>
    [CLOCK_NAMES[name], WHOLE.format(count), ...figures.map((ns) => duration(ns))]);
  const headings = ["clock", "calls", "total", "mean", "min", "p50", "p90", "p99", "p99.9", "max"];
  return rows.length ? textTable(headings, rows) : null;
}

function details(region) {
  return [
    html("p", {}, html("b", {}, `${region.path}: ${region.verdict}. `), `${region.reason} ${region.advice}`),
    html("p", { class: "quiet" }, region.facts.join(" · ")),
    clockTable(region),
    html("div", { class: "charts" },
      percentileChart(region), region.clocks.host && timeChart(region), rankChart(region)),
  ];
}

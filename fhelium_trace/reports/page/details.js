// What opens under a region's row.

const MOST_OPEN_RANKS = 16;

function clockTable(region) {
  const rows = Object.entries(region.clocks).map(([name, { count, figures }]) =>
    [term(data.clockNames[name]), WHOLE.format(count), ...figures.map((ns) => duration(ns))]);
  const headings = ["clock", "calls", "total", "mean", "min", "p50", "p90", "p99", "p99.9", "max"];
  return rows.length ? textTable(headings, rows, ["long"]) : null;
}

// The GPU's and the host's bars share one scale, on which the mean host time also fits. Kernels have their own.
function breakdown(region) {
  if (!region.activity) return null;
  const { calls, mode, ...groups } = region.activity;
  const filled = Object.entries(groups).filter(([, bars]) => bars.length);
  const times = filled.flatMap(([, bars]) => bars.map(([, ns]) => ns));
  const longest = greatest([1, region.clocks.host?.figures[MEAN] ?? 0, ...times]);
  const bar = (kind, scale) => ([name, ns, remark]) => html("div", { class: `part ${kind}` },
    html("span", {}, name),
    html("span", { class: "quiet" }, remark),
    html("span", {}, duration(ns)),
    html("span", { class: "length", style: `width:${(100 * ns) / scale}%` }));
  return html("div", { class: "charts breakdown" }, filled.map(([title, bars]) => html("figure", { class: title === "Kernels" ? "kernels" : "" },
    html("figcaption", {}, `${title}, in the mean of ${WHOLE.format(calls)} call${calls === 1 ? "" : "s"}, mode ${mode}`),
    bars.map(bar(title === "On the host" ? "host" : "device",
      title === "Kernels" ? greatest(bars.map(([, ns]) => ns)) : longest)),
    fullKernelNames(bars))));
}

function fullKernelNames(bars) {
  const shortened = bars.filter(([name, , , full]) => full && full !== name);
  return shortened.length && disclosure("Full kernel names", () => html("ul", {},
    shortened.map(([name, , , full]) => html("li", {}, html("b", {}, name), " ", html("code", {}, full)))));
}

function lineTable(lines) {
  const headings = ["line", "kind", ...data.lineColumns];
  const rows = lines.map(([place, text, ...rest]) => [[place, text && html("code", {}, text)], ...rest]);
  return rows.length && textTable(headings, rows, ["long", "words"]);
}

// A column that no call has a figure for is left out.
function slowTable(region) {
  const columns = [
    ["slow call", (call) => call.number, WHOLE.format],
    ["rank", (call) => call.rank, String],
    ["at", (call) => call.atMs * 1e6, duration],
    ["host", (call) => call.host, duration],
    [data.clockNames.device, (call) => call.device, duration],
    ["cause", ({ key, cause }) => (key == null ? cause : `[${key}] ${cause}`), String],
  ].filter(([, value], at) => !at || region.slow.some((call) => value(call) != null));
  const rows = region.slow.map((call) => columns.map(([, value, text]) => (value(call) == null ? "-" : text(value(call)))));
  return rows.length && html("div", { class: "slow-calls" },
    textTable(columns.map(([name]) => name), rows, columns.map(([name]) => (name === "cause" ? "long" : ""))));
}

function windowTable(region) {
  const names = clocksWith(region, "windows");
  const rows = () => names.flatMap((name) => {
    const [starts, ends, calls, ...times] = region.clocks[name].windows;
    return starts.map((start, i) => [
      data.clockNames[name], duration(start * 1e6), duration(ends[i] * 1e6), WHOLE.format(calls[i]),
      ...times.map((each) => duration(each[i])),
    ]);
  });
  const headings = ["clock", "from", "to", "calls", "mean", "≈ p50", "≈ p99"];
  return names.length && disclosure("The time windows as a table", () => textTable(headings, rows()));
}

function rankMeans(region) {
  if (region.ranks.length < 2) return null;
  const late = new Set(region.stragglers);
  const means = disclosure("The mean call of each rank", () => html("ul", { class: "means" },
    region.ranks.map(([rank, ns]) => html("li", { class: late.has(rank) ? "flag" : "" },
      `rank ${rank}: ${duration(ns)}${late.has(rank) ? " !" : ""}`))));
  means.open = region.ranks.length <= MOST_OPEN_RANKS;
  return means;
}

// The figures that only the table of regions has, as a narrow table may leave them out.
function tableFigures(region) {
  return COLUMNS.filter((column) => column.inDetails && column.value(region) != null)
    .map((column) => `${column.name}: ${column.text(region)}`);
}

function details(region) {
  return [
    html("p", {}, html("b", {}, `${fullName(region)}: `, term(region.verdict), ". "), region.reason),
    region.defined && sourceLine(...region.defined),
    html("p", { class: "quiet" }, [...tableFigures(region), ...region.facts].join(" · ")),
    clockTable(region),
    breakdown(region),
    lineTable(region.lines),
    slowTable(region),
    html("div", { class: "charts" },
      percentileChart(region), region.clocks.host && timeChart(region), rankChart(region)),
    rankMeans(region),
    windowTable(region),
  ];
}

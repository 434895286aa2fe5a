// Fills the page's sections.

const LEADING_FINDINGS = 5;

function fill(id, ...content) {
  const section = byId(id);
  filled(section, {}, content);
  section.hidden = !content.some(Boolean);
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").setAttribute("aria-pressed", isDark);
}

function findings(table) {
  const list = (some) => html("ol", {}, some.map((finding) => html("li", {},
    html("div", { class: "title" },
      finding.region == null
        ? html("b", {}, finding.path)
        : link(finding.path, () => table.reveal(data.regions[finding.region])),
      html("span", { class: "flag" }, finding.kind),
      html("span", {}, finding.worth)),
    html("p", {}, finding.reason),
    html("p", { class: "quiet" }, finding.advice),
    finding.places.map(([place, text]) => html("p", { class: "place" },
      html("b", {}, place), html("code", {}, text))))));
  if (!data.findings.length) return [html("p", {}, data.noFindings)];
  const rest = data.findings.slice(LEADING_FINDINGS);
  const more = disclosure(`${WHOLE.format(rest.length)} more`, () => list(rest));
  return [list(data.findings.slice(0, LEADING_FINDINGS)), rest.length && more];
}

function bullets(lines) {
  return lines.length && html("ul", {}, lines.map((line) => html("li", {}, line)));
}

function start() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  setTheme(prefersDark.matches);
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  byId("theme").onclick = () =>
    setTheme(!document.documentElement.classList.contains("dark"));

  const table = new RegionTable(data.regions);
  const onBoth = data.regions.filter(({ kind, clocks }) => kind !== "all-keys" && clocks.host && clocks.device);
  const unlisted = data.processCount - data.processes.length;
  fill("regions", data.regions.length && meanings(data.columns.filter(({ id }) => columnWithId(id))));
  fill("findings", data.opening && html("p", {}, data.opening),
    ...(data.regions.length || data.findings.length ? findings(table) : []));
  const drawClocks = () => {
    byId("clocks").querySelector("figure")?.remove();
    fill("clocks", onBoth.length && clocksChart(onBoth, (region) => table.reveal(region)));
  };
  drawClocks();
  fill("profile", data.profile.length > 1 && textTable(data.profile[0], data.profile.slice(1),
    data.profile[0].map((_, at, { length }) => (at % (length - 1) ? "" : "long"))));
  fill("lines", lineTable(data.lines), data.lines.length && meanings(data.lineColumns));
  fill("ranks", rankSection(table));
  fill("remarks", bullets(data.remarks));
  fill("provenance", bullets(data.provenance),
    data.processes.length && textTable(["rank", "host", "pid", "wall", "command"], data.processes,
      ["", "long", "", "", "long"]),
    unlisted && html("p", { class: "quiet" }, `And ${WHOLE.format(unlisted)} more processes.`));

  let width = pageWidth(), widthOfCharts = chartWidth();
  new ResizeObserver(() => requestAnimationFrame(() => {
    if (width === pageWidth()) return;
    if (widthOfCharts !== chartWidth()) {
      drawClocks();
      table.details.clear();
    }
    [width, widthOfCharts] = [pageWidth(), chartWidth()];
    table.draw();
  })).observe(document.querySelector("main"));
}

start();

// Fills the page's sections.

const MOST_OPEN_PROCESSES = 4;

function fill(id, ...content) {
  const section = byId(id);
  filled(section, {}, content);
  section.hidden = !content.some(Boolean);
}

function bullets(lines) {
  return lines.length && html("ul", {}, lines.map((line) => html("li", {}, line)));
}

function processes() {
  const unlisted = data.processCount - data.processes.length;
  const table = () => [
    textTable(["rank", "machine", "pid", "wall", "command"], data.processes, ["", "long", "", "", "long"]),
    unlisted && html("p", { class: "quiet" }, `And ${WHOLE.format(unlisted)} more processes.`),
  ];
  return data.processCount > MOST_OPEN_PROCESSES
    ? disclosure(`${WHOLE.format(data.processCount)} processes`, table) : data.processCount && table();
}

// Each of these lists has a place, and then its text.
function holdsSource() {
  const lines = [
    ...data.findings.flatMap(({ places }) => places), ...data.lines, ...data.steps.lines.slice(1),
    ...data.regions.flatMap((region) => [region.defined ?? [], ...region.lines]),
  ];
  return lines.some(([, text]) => text) || FRAMES.some(({ text }) => text);
}

function start() {
  numberFindings();
  const pageState = new PageState(), table = new RegionTable(data.regions, pageState);
  const profile = data.profile.rows.length ? new Profile(pageState) : null;
  byId("steps").hidden = !data.steps.timelines.length;
  const timeline = data.steps.timelines.length ? new StepTimeline(byId("steps")) : null;
  const onBoth = data.regions.filter(({ kind, clocks }) => kind !== "all-keys" && clocks.host && clocks.device);
  byId("holds").hidden = !holdsSource();
  byId("regions").hidden = !data.regions.length;
  fill("notices", ...data.notices.map((text) => html("p", {}, text)));
  fill("opening", timeSplit(), ...data.opening.map((text) => html("p", {}, text)));
  fill("findings", (data.regions.length || data.findings.length || profile) && findings({ table, profile, timeline }));
  fill("profile", profile?.lines.parts);
  fill("flame", profile?.flame.parts);
  profile?.draw();
  const drawClocks = () => {
    byId("clocks").querySelector("figure")?.remove();
    fill("clocks", onBoth.length && clocksChart(onBoth, (region) => table.reveal(region)));
  };
  drawClocks();
  fill("lines", lineTable(data.lines));
  fill("ranks", rankSection(table));
  fill("remarks", bullets(data.remarks));
  fill("provenance", bullets(data.provenance), processes());

  let width = pageWidth(), widthOfCharts = chartWidth();
  new ResizeObserver(() => requestAnimationFrame(() => {
    if (width === pageWidth()) return;
    if (widthOfCharts !== chartWidth()) {
      drawClocks();
      table.details.clear();
    }
    [width, widthOfCharts] = [pageWidth(), chartWidth()];
    table.draw();
    profile?.flame.draw();
  })).observe(document.querySelector("main"));
}

start();

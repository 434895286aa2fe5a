// Fills the page's sections.

const LEADING_FINDINGS = 5, MOST_SPREADS = 20;

function fill(id, ...content) {
  const section = document.getElementById(id);
  filled(section, {}, content);
  section.hidden = !content.some(Boolean);
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  document.getElementById("theme").setAttribute("aria-pressed", isDark);
}

function link(tree, region, text) {
  return region
    ? html("button", { type: "button", class: "link", onclick: () => tree.open(region) }, text)
    : html("b", {}, text);
}

function findings(tree) {
  const list = (some) => html("ol", {}, some.map((finding) => html("li", {},
    html("div", { class: "title" },
      link(tree, data.regions[finding.region], finding.path),
      html("span", { class: "flag" }, finding.kind),
      html("span", {}, finding.worth)),
    html("p", {}, finding.reason),
    html("p", { class: "quiet" }, finding.advice),
    finding.places.map(([place, text]) => html("p", { class: "place" },
      html("b", {}, place), html("code", {}, text))))));
  if (!data.findings.length) return [html("p", {}, data.noFindings)];
  const rest = data.findings.slice(LEADING_FINDINGS);
  const more = html("details", {}, html("summary", {}, `${WHOLE.format(rest.length)} more`));
  more.addEventListener("toggle", () => more.append(list(rest)), { once: true });
  return [list(data.findings.slice(0, LEADING_FINDINGS)), rest.length && more];
}

function ranks(tree) {
  const spreads = data.regions.filter((region) => region.ranks.length > 1).map((region) => {
    const means = region.ranks.map(([, ns]) => ns);
    return { region, means, low: least(means), high: greatest(means) };
  }).sort((a, b) => (b.high - b.low) * b.region.calls - (a.high - a.low) * a.region.calls);
  const rows = spreads.slice(0, MOST_SPREADS).map(({ region, means, low, high }) => [
    link(tree, region, region.path), WHOLE.format(means.length),
    duration(low), duration(region.median), duration(high),
    html("span", { class: region.stragglers.length ? "flag" : "" },
      `rank ${region.ranks[means.indexOf(high)][0]}${region.stragglers.length ? ", straggler" : ""}`),
  ]);
  const headings = ["mean call across ranks", "ranks", "min", "median", "max", "slowest"];
  return rows.length && textTable(headings, rows, ["long", "", "", "", "", "words"]);
}

function bullets(lines) {
  return lines.length && html("ul", {}, lines.map((line) => html("li", {}, line)));
}

function start() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  setTheme(prefersDark.matches);
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  document.getElementById("theme").onclick = () =>
    setTheme(!document.documentElement.classList.contains("dark"));

  const tree = new Tree(data.regions);
  const onBoth = data.regions.filter(({ clocks }) => clocks.host && clocks.device);
  const unlisted = data.processCount - data.processes.length;
  document.getElementById("regions").hidden = !data.regions.length;
  fill("findings", data.opening && html("p", {}, data.opening),
    ...(data.regions.length ? findings(tree) : []));
  fill("clocks", onBoth.length && clocksChart(onBoth, (region) => tree.open(region)));
  fill("lines", lineTable(data.lines));
  fill("ranks", ranks(tree));
  fill("remarks", bullets(data.remarks));
  fill("provenance", bullets(data.provenance),
    data.processes.length && textTable(["rank", "host", "pid", "wall", "command"], data.processes,
      ["", "words", "", "", "long"]),
    unlisted && html("p", { class: "quiet" }, `And ${WHOLE.format(unlisted)} more processes.`));
}

start();

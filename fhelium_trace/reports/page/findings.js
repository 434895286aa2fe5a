// The findings, each with its ways to its region, its lines and its place in the timeline.

const LEADING_FINDINGS = 5;

// Gives each finding its number, and each region those of its findings.
function numberFindings() {
  for (const [index, finding] of data.findings.entries()) {
    finding.number = index + 1;
    if (finding.region != null) (data.regions[finding.region].findings ??= []).push(finding.number);
  }
}

function findingTitle(finding, table) {
  const { line, path, region } = finding, [, amount, sort] = finding.worth.match(/(.*?)(to save|at stake|)$/);
  const subject = region == null ? path && html("b", {}, path) : link(path, () => table.reveal(data.regions[region]));
  return html("div", { class: "title" },
    html("span", {}, html("b", {}, `${finding.number}. `, line), line && subject && (finding.isInside ? " in " : " for "), subject),
    html("span", { class: "flag" }, finding.kind.split(/([\w-]+)/).map((word) => term(word))),
    html("span", { class: "worth" }, amount, term(sort)));
}

function findingItem(finding, { table, profile, timeline }) {
  const inStep = finding.step && link("in the timeline", () => timeline.reveal(finding.step));
  const ways = (line, thread, isFirst) => html("span", { class: "place" },
    line != null && link("its time", () => profile.reveal(line, thread, finding.cause, profile.lines)),
    line != null && link("its stack", () => profile.reveal(line, thread, finding.cause, profile.flame)),
    isFirst && inStep);
  return html("li", {},
    findingTitle(finding, table),
    html("p", {}, finding.reason, " ", finding.advice),
    finding.places.map(([place, text, line, thread], at) => sourceLine(place, text, ways(line, thread, !at))),
    !finding.places.length && inStep);
}

function findings(parts) {
  if (!data.findings.length) return html("p", {}, data.noFindings);
  const list = (some) => html("ol", {}, some.map((finding) => findingItem(finding, parts)));
  const rest = data.findings.slice(LEADING_FINDINGS);
  return [
    list(data.findings.slice(0, LEADING_FINDINGS)),
    rest.length && disclosure(`${WHOLE.format(rest.length)} more`, () => list(rest)),
    data.noGain && html("p", {}, data.noGain),
  ];
}

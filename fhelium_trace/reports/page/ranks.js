// The section that compares the ranks.

const LEADING_SPREADS = 20, MOST_NAMED_STRAGGLERS = 8;

function stragglerNames({ stragglers }) {
  const named = stragglers.slice(0, MOST_NAMED_STRAGGLERS), rest = stragglers.length - named.length;
  return named.length && html("span", { class: "flag" },
    named.map((rank) => `rank ${rank}`).join(", "), rest && ` and ${WHOLE.format(rest)} more`);
}

function spreadTable(table, spreads) {
  const rows = spreads.map(([number, ...cells]) => {
    const region = data.regions[number], means = region.ranks.map(([, ns]) => ns);
    const rankWith = (ns) => `rank ${region.ranks[means.indexOf(ns)][0]}`;
    return [link(fullName(region), () => table.reveal(region)), ...cells,
      rankWith(least(means)), rankWith(greatest(means)), stragglerNames(region)];
  });
  const headings = ["mean call of", ...data.rankColumns, "min on", "max on", "stragglers"];
  return textTable(headings, rows, ["long", "", "", "", "", "words", "words", "long"]);
}

function rankSection(table) {
  const { spreads } = data, rest = spreads.slice(LEADING_SPREADS);
  return spreads.length && [
    spreadTable(table, spreads.slice(0, LEADING_SPREADS)),
    rest.length && disclosure(`${WHOLE.format(rest.length)} more, whose ranks differ less`,
      () => spreadTable(table, rest)),
    html("p", { class: "quiet" },
      "In a collective, such as an all-reduce, the early ranks wait: the late rank has the shortest call."),
  ];
}

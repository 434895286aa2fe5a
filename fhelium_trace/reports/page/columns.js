// The columns of the table of regions, and which of them fit the window.

// The data says what each column is. Only its looks are decided here. Widths are in pixels.
const LOOKS = {
  calls: { width: 24 + 9 * greatest([4, ...data.regions.map(({ cells }) => cells[0][1].length)]), inDetails: true },
  share: { width: 68, inDetails: true },
  self: { width: 60, inDetails: true },
  total: { bar: "host" },
  "device-total": { width: 88, bar: "device", inDetails: true },
  busy: { width: 68, bar: "busy", inDetails: true },
  stake: {
    name: "verdict", width: 148, isWords: true, text: (region) => region.verdict + (region.diverges ? " !" : ""),
    meaning: "How to read the region's clocks. A ! says that they diverge. It sorts by the time misread or wasted.",
  },
};
const ALL_COLUMNS = [{ id: "name", name: "region", ascends: true }, ...data.columns.map((column, index) => ({
  ...column, width: 76, value: (region) => region.cells[index][0], text: (region) => region.cells[index][1],
  ...LOOKS[column.id],
}))];
const valueOf = (region, id) => ALL_COLUMNS.find((column) => column.id === id).value(region) ?? 0;

// Without a GPU, the device columns are empty and the verdicts say nothing.
const COLUMNS = ALL_COLUMNS.filter(({ id, value }) => id === "name" || data.regions.some((region) =>
  (id === "stake" ? region.clocks.device || region.activity || region.diverges : value(region) != null)));

// The table keeps the column that it is sorted by, and then these, as far as there is room.
const LEADING_COLUMNS = ["stake", "share", "host", "p99", "max", "device"];
const FURTHER_COLUMNS = ["calls", "self", "busy", "total", "device-total", "device-p99", "device-max"];
const NAME_WIDTH = { least: 170, most: 360, letter: 8, level: 13, margin: 44 };
const STACKED_FIGURE_WIDTH = 68;

function columnWithId(id) {
  return COLUMNS.find((column) => column.id === id);
}

function widthForNames(regions) {
  const { least, most, letter, level, margin } = NAME_WIDTH;
  const widths = regions.map((region) => ownName(region).length * letter + region.depth * level + margin);
  return Math.min(most, greatest([least, ...widths]));
}

// If the leading columns have no room beside the names, the figures go on a line of their own.
function layoutFor(width, nameWidth, sorted) {
  const present = (ids) => [...new Set(ids)].map(columnWithId).filter((column) => column?.width);
  const leading = present([sorted.id, ...LEADING_COLUMNS]);
  const isStacked = leading.reduce((sum, column) => sum + column.width, nameWidth) > width;
  const needs = (column) => (!isStacked ? column.width
    : column.isWords ? 0 : Math.max(STACKED_FIGURE_WIDTH, column.width - 20));
  const kept = new Set([COLUMNS[0]]);
  let room = isStacked ? width : width - nameWidth;
  for (const column of present([sorted.id, ...LEADING_COLUMNS, ...FURTHER_COLUMNS])) {
    if ((room -= needs(column)) < 0) break;
    kept.add(column);
  }
  return { isStacked, columns: COLUMNS.filter((column) => kept.has(column)) };
}

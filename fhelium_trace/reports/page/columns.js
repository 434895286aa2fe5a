// The columns of the table of regions, and which of them fit the window.

const figure = (clock, index) => (region) => region.clocks[clock]?.figures[index];
const shareOfRun = (ns) => (ns == null || !data.wall ? null : ns / data.wall);
const hostTotal = figure("host", TOTAL);

function isEstimate({ clocks: { host, device } }) {
  return Boolean(host && device && host.count !== device.count);
}

function timeColumn(id, name, clock, index) {
  return { id, name, width: 76, value: figure(clock, index), text: (ns) => duration(ns) };
}

// Widths are in pixels. The ids include every value of --sort.
const ALL_COLUMNS = [
  { id: "name", name: "region", ascends: true },
  {
    id: "calls", name: "calls", value: (region) => region.calls, text: WHOLE.format, inDetails: true,
    width: 24 + 9 * Math.max(4, WHOLE.format(greatest([0, ...data.regions.map(({ calls }) => calls)])).length),
  },
  { id: "share", name: "share", width: 68, value: (region) => region.share, text: percent, inDetails: true },
  {
    id: "self", name: "self", width: 60, value: (region) => region.self, inDetails: true,
    text: (ns) => percent(shareOfRun(ns)),
  },
  { ...timeColumn("total", "host total", "host", TOTAL), bar: "host" },
  timeColumn("host", "host p50", "host", P50),
  timeColumn("p99", "host p99", "host", P99),
  timeColumn("max", "host max", "host", MAX),
  {
    id: "device-total", name: "device total", width: 88, value: (region) => region.deviceTotal,
    text: (ns, region) => (isEstimate(region) ? "≈" : "") + duration(ns), bar: "device", inDetails: true,
  },
  timeColumn("device", "device p50", "device", P50),
  timeColumn("device-p99", "device p99", "device", P99),
  timeColumn("device-max", "device max", "device", MAX),
  {
    id: "busy", name: "GPU busy", width: 68, value: (region) => region.busy, bar: "busy", inDetails: true,
    text: (share, region) => (share == null ? "-" : `${region.busyMark}${Math.round(share * 100)}%`),
  },
  {
    id: "stake", name: "verdict", width: 148, value: (region) => region.stake, isWords: true,
    text: (_, region) => region.verdict + (region.diverges ? " !" : ""),
  },
];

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

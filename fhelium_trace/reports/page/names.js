// Regions' names. A name that is too long loses its middle, since names often differ at the end.

const KEPT_AT_END = 12, MOST_OUTER_NAMES = 4;
const compareNames = new Intl.Collator("en", { numeric: true }).compare; // op_2 before op_10

function keyName(region) {
  return region.key == null ? "" : `[${region.key}]`;
}

function withKey(name, region) {
  return region.key == null ? name : `${name} ${keyName(region)}`;
}

function fullName(region) {
  return withKey(region.path.join(" > "), region);
}

function ownName(region) {
  return withKey(region.path.at(-1), region);
}

function withoutMiddle(text, most) {
  const letters = [...text], end = Math.ceil(most / 2);
  if (letters.length <= most) return text;
  return `${letters.slice(0, most - end - 1).join("")}…${letters.slice(-end).join("")}`;
}

// The element holds the whole text. The style sheet shortens its start to the room that there is.
function cuttable(text) {
  const letters = [...text];
  const split = letters.length <= KEPT_AT_END ? 0 : Math.max(letters.length >> 1, letters.length - KEPT_AT_END);
  return html("span", { class: "cut" },
    split && html("span", { class: "start" }, letters.slice(0, split).join("")),
    html("span", { class: "end" }, letters.slice(split).join("")));
}

// The parts of a row's name. In the tree, they leave out what the rows above it say.
function nameParts(region, isFlat) {
  if (!isFlat && region.kind === "key") return [keyName(region) || "(no key)"];
  const names = region.path.slice(isFlat ? -1 : region.outer?.path.length ?? 0);
  const parts = names.map((name, index) => (index < names.length - 1 ? `${name} >` : name));
  return region.key == null ? parts : [...parts, keyName(region)];
}

function cuttableParts(parts) {
  return parts.map((part, index) => [index && " ", cuttable(part)]);
}

// Where a region of the flat view was called.
function outerPath(region) {
  const names = region.path.slice(0, -1);
  if (names.length > MOST_OUTER_NAMES) names.splice(1, names.length - MOST_OUTER_NAMES, "…");
  return names.length && html("div", { class: "above" },
    "in ", cuttableParts(names.map((name, index) => (index < names.length - 1 ? `${name} >` : name))));
}

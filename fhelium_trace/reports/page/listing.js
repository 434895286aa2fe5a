// Which regions the table lists in a given state, and in what order.

// Gives each region its place in the tree. Parents come before their children.
function linkRegions(regions) {
  for (const [number, region] of regions.entries()) {
    const outer = regions[region.parent];
    Object.assign(region, { number, outer, depth: outer ? outer.depth + 1 : 0, children: [] });
    outer?.children.push(region);
  }
}

// The regions inside a key's calls are listed under the row of all keys.
function hasInnerRegions(region) {
  const { children } = region.kind === "key" ? region.outer : region;
  return children.some((child) => child.kind !== "key");
}

// As searchable() in view.py, with which the searched names were made.
function searchable(text) {
  return text.replace(/[^ı]/gu, (letter) => letter.toLowerCase().toUpperCase().toLowerCase())
    .replace(/ *[/>] */g, "/").replace(/ *\[/g, "[");
}

// As --filter: the text may be anywhere in the path, in any case, and * and ? are wildcards.
function pathMatcher(text) {
  const pieces = searchable(text).split("*").map((piece) =>
    new RegExp(piece.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replaceAll("?", "."), "gsu"));
  return (name) => {
    let position = 0;
    return pieces.every((piece) => {
      piece.lastIndex = position;
      const isFound = piece.test(name);
      position = piece.lastIndex;
      return isFound;
    });
  };
}

function isFiltering(state) {
  return state.filter !== "" || state.flagged;
}

function matchingRegions(regions, state) {
  const matches = pathMatcher(state.filter);
  return new Set(regions.filter((region) => region.kind !== "all-keys"
    && matches(region.searched)
    && (!state.flagged || region.flagged)
    && !(state.isFlat && state.innermost && hasInnerRegions(region))));
}

// Until the reader chooses, the flat view starts with the region that itself takes most time.
function sortOf(state) {
  const column = columnWithId(state.sort) ?? columnWithId(state.isFlat ? "self" : "share")
    ?? columnWithId("total") ?? COLUMNS[0];
  return { column, ascends: Boolean(column.ascends) !== state.isReversed };
}

// What was not measured comes last, either way.
function orderOf(state) {
  const { column, ascends } = sortOf(state), sign = ascends ? 1 : -1;
  const byName = (a, b) => compareNames(fullName(a), fullName(b));
  if (!column.value) return (a, b) => sign * byName(a, b);
  return (a, b) => {
    const [x, y] = [column.value(a), column.value(b)];
    return (x == null || y == null ? (x == null) - (y == null) : sign * (x - y))
      || valueOf(b, "total") - valueOf(a, "total") || byName(a, b);
  };
}

// The tree lists the matches with the regions around them, and a region's keys before its children.
function listRegions(regions, state, matching, collapsed) {
  const order = orderOf(state);
  if (state.isFlat) return [...matching].sort(order);
  const keysFirst = (a, b) => (b.kind === "key") - (a.kind === "key") || order(a, b);
  const list = (siblings) => [...siblings].sort(keysFirst).flatMap((region) => {
    const inner = list(region.children);
    if (!matching.has(region) && !inner.length) return [];
    return collapsed.has(region.number) ? [region] : [region, ...inner];
  });
  return list(regions.filter((region) => !region.outer));
}

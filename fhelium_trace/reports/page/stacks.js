// The profile's parts, summed by line and as a tree of calls. Both sums are of the same parts.

const [HOST, IDLE, KERNELS] = data.profile.measures;
const FRAMES = data.profile.frames.map(([name, short, place, text, isOwn], id) => ({ id, name, short, place, text, isOwn }));

// A part is a stack's share of a row of the profile. Its times are without set-up, and then with it.
const PARTS = data.profile.rows.flatMap((row) => row.parts.map(
  ([stack, callers, inside, kernel, host, steadyHost, idle, steadyIdle, onGpu]) => ({
    row, stack, callers, inside, kernel: data.profile.kernels[kernel],
    times: { [HOST]: [steadyHost, host], [IDLE]: [steadyIdle, idle], [KERNELS]: [onGpu, onGpu] },
  })));

function timeOf(parts, { withSetup }, measure) {
  return parts.reduce((ns, part) => ns + part.times[measure][+withSetup], 0);
}

// Null where the measure was not taken.
function measuredTime(parts, view, measure) {
  const isMeasured = measure === IDLE ? parts.some(({ row }) => row.isWatched) : MEASURED.has(measure);
  return isMeasured ? timeOf(parts, view, measure) : null;
}

const MEASURED = new Set(data.profile.measures.filter((measure) => timeOf(PARTS, { withSetup: true }, measure)));

function grouped(parts, keyOf) {
  const groups = new Map();
  for (const part of parts) {
    const key = keyOf(part);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(part);
  }
  return groups;
}

// [key, parts, time] for each group that has time in the view's measure, greatest first.
function ranked(parts, view, keyOf) {
  return [...grouped(parts, keyOf)].map(([key, own]) => [key, own, timeOf(own, view, view.measure)])
    .filter(([, , ns]) => ns).sort((a, b) => b[2] - a[2]);
}

function partsIn(view) {
  return PARTS.filter(({ row }) => row.thread === view.thread);
}

function framesOf(stack) {
  const frames = [];
  for (; stack; stack = data.profile.stacks[stack][0]) frames.push(FRAMES[data.profile.stacks[stack][1]]);
  return frames.reverse();
}

// What a part ends in: its kernel, or its cause.
function endingOf({ kernel, row }) {
  return kernel ? { id: `kernel ${kernel[0]}`, name: kernel[0], text: kernel[1], tone: "kernel" }
    : { id: `cause ${row.cause}`, name: row.cause, tone: row.cause };
}

// Folded, a path has the program's own lines, and then one frame for the library that the last calls.
function pathOf(part, isUnfolded) {
  const line = FRAMES[part.row.line], { inside } = part;
  const callers = framesOf(part.callers), below = framesOf(part.stack).slice(callers.length + 1);
  const library = inside ? [{ id: `library ${inside}`, name: inside, isFolded: true }] : [];
  return isUnfolded ? [...callers, line, ...below, endingOf(part)]
    : [...callers.filter(({ isOwn }) => isOwn), line, ...library, endingOf(part)];
}

// A node has all parts that pass through it, also those with no time in the view's measure.
function callTree(view) {
  const node = (frame, outer) => ({ frame, outer, depth: outer ? outer.depth + 1 : 0, ns: 0, parts: [], inner: new Map() });
  const root = node({ id: "all", name: data.profile.threads[view.thread] }), nodes = [root];
  for (const part of partsIn(view)) {
    const ns = timeOf([part], view, view.measure);
    let at = root;
    for (const frame of [null, ...pathOf(part, view.isUnfolded)]) {
      if (frame && !at.inner.has(frame.id)) at.inner.set(frame.id, nodes[nodes.push(node(frame, at)) - 1]);
      if (frame) at = at.inner.get(frame.id);
      at.ns += ns;
      at.parts.push(part);
    }
  }
  for (const each of nodes) each.children = [...each.inner.values()].filter(({ ns }) => ns).sort((a, b) => b.ns - a.ns);
  return nodes.filter(({ ns }) => ns);
}

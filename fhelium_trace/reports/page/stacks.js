// The profile's parts, summed by line and as a tree of calls. Both sums are of the same parts.

const [HOST, IDLE, KERNELS] = data.profile.measures;
const FRAMES = data.profile.frames.map(([name, short, place, text, isOwn], id) => ({ id, name, short, place, text, isOwn }));

// What a stack ends in: its kernel, or else its cause.
const KERNEL_FRAMES = data.profile.kernels.map(([name, text]) => ({ id: `kernel ${name}`, name, text, tone: "kernel" }));
const causeFrame = (cause) => ({ id: `cause ${cause}`, name: cause, tone: cause });

// A part is a stack's share of a row of the profile. Its times are without set-up, and then with it.
const PARTS = data.profile.rows.flatMap((row) => row.parts.map(
  ([stack, callers, inside, kernel, host, steadyHost, idle, steadyIdle, onGpu]) => ({
    row, stack, callers, inside, ending: KERNEL_FRAMES[kernel] ?? causeFrame(row.cause),
    times: { [HOST]: [steadyHost, host], [IDLE]: [steadyIdle, idle], [KERNELS]: [onGpu, onGpu] },
  })));
const PARTS_OF_THREADS = grouped(PARTS, ({ row }) => row.thread);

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
  return PARTS_OF_THREADS.get(view.thread) ?? [];
}

function framesOf(stack) {
  const frames = [];
  for (; stack; stack = data.profile.stacks[stack][0]) frames.push(FRAMES[data.profile.stacks[stack][1]]);
  return frames.reverse();
}

// Folded, a path has the program's own lines, and then one frame for the library that the last calls.
function pathOf({ row, stack, callers, inside, ending }, isUnfolded) {
  const outer = framesOf(callers), line = FRAMES[row.line];
  if (isUnfolded) return [...outer, line, ...framesOf(stack).slice(outer.length + 1), ending];
  const library = inside ? [{ id: `library ${inside}`, name: inside, isFolded: true }] : [];
  return [...outer.filter(({ isOwn }) => isOwn), line, ...library, ending];
}

// A node has all parts that pass through it, also those with no time in the view's measure.
// Its children are made when they are first drawn, since most nodes never are.
class CallNode {
  static root(view) {
    const parts = partsIn(view), paths = new Map(parts.map((part) => [part, pathOf(part, view.isUnfolded)]));
    return new CallNode({ view, paths }, { id: "all", name: data.profile.threads[view.thread] }, parts);
  }

  constructor(tree, frame, parts, outer) {
    Object.assign(this, { tree, frame, parts, outer, depth: outer ? outer.depth + 1 : 0 });
    this.ns = timeOf(parts, tree.view, tree.view.measure);
  }

  byNextFrame(parts) {
    return ranked(parts, this.tree.view, (part) => this.tree.paths.get(part)[this.depth].id);
  }

  // Greatest first.
  get children() {
    return (this.made ??= this.frame.tone ? [] : this.byNextFrame(this.parts).map(([, parts]) =>
      new CallNode(this.tree, this.tree.paths.get(parts[0])[this.depth], parts, this)));
  }

  child(id) {
    return this.children.find(({ frame }) => frame.id === id);
  }

  // A node of that frame, by way of the callers that give the frame most time.
  find(id) {
    let node = this, parts = this.parts.filter((part) => this.tree.paths.get(part).some((frame) => frame.id === id));
    while (node && node.frame.id !== id) {
      const [next, own] = node.byNextFrame(parts)[0] ?? [];
      [node, parts] = [node.child(next), own];
    }
    return node;
  }
}

// The charts. An axis has `at`, from a value to 0..1, and `ticks`, as [value, label].

const PLOT_LEFT = 56, LABEL_HEIGHT = 16, LABEL_GAP = 6; // in pixels
const RULER = Object.assign(document.createElement("canvas").getContext("2d"), { font: "11px system-ui, sans-serif" });

function labelWidth(text) {
  return RULER.measureText(text).width;
}

// The ticks whose labels have room: each is `lengthOf` its label long, around its position.
function spaced(ticks, position, lengthOf) {
  let last;
  return ticks.filter(([value, label]) => {
    const tick = { at: position(value), half: lengthOf(label) / 2 };
    const fits = !last || Math.abs(tick.at - last.at) >= tick.half + last.half;
    if (fits) last = tick;
    return fits;
  });
}

// A chart is drawn at the size at which it is shown, so that its text is never scaled down.
function chartWidth() {
  return Math.min(448, pageWidth() - 20);
}

function linearAxis(low, high, label, whole = false) {
  const rough = Math.max((high - low) / 5, whole ? 1 : 0), decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push([n * step, label(n * step)]);
  return { at: (value) => (value - low) / (high - low), ticks, low, high };
}

// From zero if the values are alike, so that small differences look small; else logarithmic.
function timeAxis(values, alwaysLog = false) {
  const label = (ns) => (ns ? duration(ns, false) : "0");
  const top = Math.max(1, greatest(values)), bottom = Math.max(1, least(values));
  if (!alwaysLog && top < 10 * bottom) return linearAxis(0, top * 1.1, label);
  const [low, high] = [bottom / 1.8, top * 1.8], decades = Math.log10(high / low);
  const ticks = [];
  for (let power = 0; 10 ** power <= high; power += Math.ceil(decades / 5))
    for (const factor of decades < 1.7 ? [1, 2, 5] : decades < 2.6 ? [1, 3] : [1]) {
      const value = factor * 10 ** power;
      if (low <= value && value <= high) ticks.push([value, label(value)]);
    }
  return { at: (value) => Math.log10(Math.max(value, low) / low) / decades, ticks, low, high };
}

// `draw` gets the functions from values to coordinates and the plot's edges, and returns the marks.
function chart({ title, caption, x, y, height = 190, xName, yName }, draw) {
  const width = chartWidth();
  const [left, right, top, bottom] = [PLOT_LEFT, width - 24, yName ? 24 : 8, height - (xName ? 42 : 26)];
  const px = (value) => +(left + x.at(value) * (right - left)).toFixed(1);
  const py = (value) => +(bottom - y.at(value) * (bottom - top)).toFixed(1);
  const text = (x, y, anchor, label) => svg("text", { x, y, "text-anchor": anchor }, label);
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": title },
    spaced(x.ticks, px, (label) => labelWidth(label) + LABEL_GAP).map(([value, label]) => [
      svg("line", { class: "grid", x1: px(value), x2: px(value), y1: top, y2: bottom }),
      text(px(value), bottom + 20, "middle", label),
    ]),
    spaced(y.ticks, py, () => LABEL_HEIGHT).map(([value, label]) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: py(value), y2: py(value) }),
      text(left - 6, py(value) + 4, "end", label),
    ]),
    xName && text(right, height - 4, "end", xName),
    yName && text(0, 11, "start", yName),
    draw(px, py, { left, right: width, top, bottom }));
  return html("figure", { style: `width:${width}px` }, picture, html("figcaption", {}, caption));
}

function key(name, label) {
  return html("span", { class: `key ${name}` }, term(label));
}

function clocksWith(region, part) {
  return ["host", "device"].filter((name) => region.clocks[name]?.[part]);
}

function percentileChart(region) {
  const names = clocksWith(region, "curve");
  if (!names.length) return null;
  const nines = (share) => -Math.log10(1 - share);
  const longest = greatest(names.map((name) => region.clocks[name].curve.length));
  const end = Math.max(1, nines(data.shares[longest - 1]));
  const ticks = [[0, "0%"]];
  if (end < 3) ticks.push([0.5, "50%"]);
  for (let n = 1; n <= end; n += Math.ceil(end / 4))
    ticks.push([1 - 10 ** -n, `${(100 - 10 ** (2 - n)).toFixed(Math.max(0, n - 2))}%`]);
  return chart({
    title: "Percentiles",
    caption: ["Percentiles.", ...names.map((name) => key(name, data.clockNames[name]))],
    x: { at: (share) => nines(share) / end, ticks },
    y: timeAxis(names.flatMap((name) => region.clocks[name].curve)),
  }, (px, py) => names.map((name) => {
    const points = region.clocks[name].curve.map((ns, index) => [px(data.shares[index]), py(ns)]);
    const [cx, cy] = points.at(-1), dashes = name === "device" ? "dashed" : "";
    return [
      svg("polyline", { class: `curve ${name} ${dashes}`, points: points.join(" ") }),
      svg("circle", { class: `dot ${name}`, cx, cy, r: 2.5 }),
    ];
  }));
}

// The whole run, unless the region's calls are all in a small part of it.
function runAxis(region, names) {
  const times = names.flatMap((name) => region.clocks[name].windows.slice(0, 2).flat())
    .concat(region.slow.map((call) => Math.min(call.atMs, data.runMs)));
  const [first, last] = [least(times), greatest(times)], margin = Math.max(1, (last - first) / 20);
  const [low, high] = last - first < data.runMs / 3 ? [Math.max(0, first - margin), last + margin] : [0, data.runMs];
  const label = (ms) => (!ms ? "0" : high < 1000 ? `${ms} ms` : `${ms / 1000} s`);
  return linearAxis(low, high, label, true);
}

function timeChart(region) {
  const names = clocksWith(region, "windows");
  if (!names.length) return html("p", { class: "quiet" }, "This run has no time windows for it.");
  const caption = "Over time: the mean call, and shaded from p50 to p99.";
  return chart({
    title: "Latency over time",
    caption: [caption, ...names.map((name) => key(name, data.clockNames[name])),
      region.slow.length && key("flagged", "slow calls")],
    x: runAxis(region, names),
    y: timeAxis(names.flatMap((name) => region.clocks[name].windows.slice(3).flat())
      .concat(region.slow.map((call) => call[call.clock]))),
  }, (px, py, plot) => [names.map((name) => {
    const [starts, ends, calls, means, medians, tails] = region.clocks[name].windows;
    return starts.map((start, i) => {
      const x = px(start), width = Math.max(2, px(ends[i]) - x), y = py(tails[i]);
      const words = `${WHOLE.format(calls[i])} calls: mean ${duration(means[i])},`
        + ` p50 about ${duration(medians[i])}, p99 about ${duration(tails[i])}`;
      return svg("g", { class: name },
        svg("title", {}, words),
        svg("rect", { class: "band", x, y, width, height: py(medians[i]) - y }),
        svg("path", {
          class: name === "device" ? "curve dashed" : "curve", d: `M${x} ${py(means[i])}h${width}`,
        }));
    });
  }), slowMarks(region, px, py, plot)].flat());
}

// Labels go beside their points, the first ones first, inside the plot and clear of each other.
// A place that covers no point and no other mark is preferred, and only the first label takes any other.
function pointLabels(points, plot, most, marks = []) {
  const taken = [], half = LABEL_HEIGHT / 2;
  const isFree = ({ x, y, width }) => x > plot.left && x + width < plot.right && y > plot.top && y + half < plot.bottom + 6
    && !taken.some((box) => Math.abs(box.y - y) < LABEL_HEIGHT
      && x < box.x + box.width + LABEL_GAP && box.x < x + width + LABEL_GAP);
  const covered = [...marks, ...points.map(({ cx, cy }) => ({ left: cx - 5, right: cx + 5, top: cy - 2, bottom: cy + 2 }))];
  const isClear = ({ x, y, width }) =>
    !covered.some(({ left, right, top, bottom }) => x < right && left < x + width && y - half < bottom && top < y + half);
  for (const { text, cx, cy } of points.slice(0, most)) {
    const width = labelWidth(text), centred = Math.max(plot.left + 1, Math.min(cx - width / 2, plot.right - width - 1));
    const places = [[cx + 8, cy], [cx - 8 - width, cy], [centred, cy + half + 5], [centred, cy - half - 5]]
      .map(([x, y]) => ({ x, y, width, text })).filter(isFree);
    const place = places.find(isClear) ?? (taken.length ? null : places[0]);
    if (place) taken.push(place);
  }
  return taken.map(({ x, y, text }) => svg("text", { class: "point", x, y: y + 4 }, text));
}

function slowMarks(region, px, py, plot) {
  const points = [...region.slow].sort((a, b) => b.isStall - a.isStall).map((call) => ({
    call, cx: px(Math.min(call.atMs, data.runMs)), cy: py(call[call.clock]),
    text: `${duration(call[call.clock])}${call.clock === "device" ? " on the GPU" : ""} at ${duration(call.atMs * 1e6)}`,
  }));
  const dots = points.map(({ call, cx, cy }) => svg("circle", { class: "dot flagged slow", cx, cy, r: 3.5 },
    svg("title", {}, `${call.number == null ? "a call" : `call ${WHOLE.format(call.number)}`}:`
      + ` ${duration(call[call.clock])}, ${call.cause}`)));
  const bands = clocksWith(region, "windows").flatMap((name) => {
    const [starts, ends, , , medians, tails] = region.clocks[name].windows;
    return starts.map((start, i) => ({ left: px(start), right: px(ends[i]), top: py(tails[i]), bottom: py(medians[i]) }));
  });
  return [dots, pointLabels(points, plot, points.length, bands).slice(0, 3)];
}

function rankChart(region) {
  if (region.ranks.length < 2) return null;
  const [first, last] = [region.ranks[0][0], region.ranks.at(-1)[0]];
  const late = new Set(region.stragglers);
  return chart({
    title: "Mean call by rank",
    caption: ["The mean call by rank, and their median.", late.size && key("flagged", "straggler")],
    x: linearAxis(first - 0.5, last + 0.5, (rank) => String(rank), true),
    y: timeAxis(region.ranks.map(([, ns]) => ns)),
  }, (px, py) => [
    svg("path", { class: "guide", d: `M${px(first - 0.5)} ${py(region.median)}H${px(last + 0.5)}` }),
    ...region.ranks.map(([rank, ns]) => svg("circle", {
      class: `dot ${late.has(rank) ? "flagged" : "host"}`,
      cx: px(rank), cy: py(ns), r: late.has(rank) || region.ranks.length < 65 ? 3.5 : 1.5,
    }, svg("title", {}, `rank ${rank}: ${duration(ns)}`))),
  ]);
}

function clocksChart(regions, open) {
  const medians = (region) => [region.clocks.host.figures[P50], region.clocks.device.figures[P50]];
  const axis = timeAxis(regions.flatMap(medians), true), { low, high } = axis;
  const firstFinding = (region) => region.findings?.[0] ?? data.findings.length + 1;
  const ratio = Math.min(data.ratio, high / low);
  const caption = "Median calls. Above the diagonal the host returns early; below it, it waits."
    + " Click a point to open its region.";
  return chart({
    title: "Host time against device span, for each region",
    caption: [caption, key("flagged", "flagged"), key("plain", "not flagged")],
    x: axis, y: axis, height: 330, xName: "host", yName: "device span",
  }, (px, py, plot) => {
    const zone = [[low, low], [low * ratio, low], [high, high / ratio], [high, high],
      [high / ratio, high], [low, low * ratio]];
    const points = regions
      .map((region) => ({ region, cx: px(medians(region)[0]), cy: py(medians(region)[1]) }))
      .sort((a, b) => firstFinding(a.region) - firstFinding(b.region)
        || valueOf(b.region, "stake") - valueOf(a.region, "stake")
        || valueOf(b.region, "share") - valueOf(a.region, "share"));
    const dots = points.map(({ region, cx, cy }) => svg("circle", {
      class: `dot ${region.flagged ? "flagged" : "plain"}`,
      cx, cy, r: regions.length > 100 ? 2.5 : 4.5, onclick: () => open(region),
    }, svg("title", {}, `${fullName(region)}: ${region.verdict}`)));
    return [
      svg("polygon", { class: "zone", points: zone.map(([x, y]) => [px(x), py(y)]).join(" ") }),
      svg("path", { class: "guide diagonal", d: `M${px(low)} ${py(low)}L${px(high)} ${py(high)}` }),
      dots.reverse(),
      pointLabels(points.map((point) => ({ ...point, text: withoutMiddle(ownName(point.region), 22) })), plot, 12),
    ];
  });
}

// The table of regions: a tree whose siblings are sorted, and which can be folded and filtered.

const figure = (clock, index) => (region) => region.clocks[clock]?.figures[index];
const shareOfRun = (ns) => (ns == null || !data.wall ? null : ns / data.wall);

// Calls that got no device time are taken to be like those that did.
function deviceTotal(region) {
  const { host, device } = region.clocks;
  return device && device.figures[TOTAL] * (host ? host.count / device.count : 1);
}

function isEstimate({ clocks: { host, device } }) {
  return host && device && host.count !== device.count;
}

const COLUMNS = [
  { name: "region", value: (region) => region.name.toLowerCase(), ascends: true },
  { name: "calls", width: 6, value: (region) => region.calls, text: WHOLE.format },
  { name: "share", width: 4.4, value: (region) => region.share, text: percent },
  { name: "self", width: 3.8, value: (region) => shareOfRun(region.self), text: percent },
  { name: "host total", width: 8, value: figure("host", TOTAL), text: duration, bar: "host" },
  {
    name: "device total", width: 8, value: deviceTotal, bar: "device",
    text: (ns, region) => (isEstimate(region) ? "≈" : "") + duration(ns),
  },
  {
    name: "GPU busy", width: 8, value: (region) => region.busy, bar: "busy",
    text: (share, region) => (share == null ? "-" : `${region.busyMark}${Math.round(share * 100)}%`),
  },
  { name: "host p50", width: 5.6, value: figure("host", P50), text: duration },
  { name: "device p50", width: 6.6, value: figure("device", P50), text: duration },
  { name: "verdict", width: 9, value: (region) => region.stake, isWords: true },
];
const ROWS_AT_ONCE = 100; // more are added as the end of the table comes into view

class Tree {
  constructor(regions) {
    this.regions = regions;
    this.roots = [];
    for (const region of regions) region.children = [];
    for (const region of regions) (regions[region.parent]?.children ?? this.roots).push(region);
    this.longest = Math.max(1, greatest(
      regions.flatMap((region) => [figure("host", TOTAL)(region) ?? 0, deviceTotal(region) ?? 0])));
    this.body = document.querySelector("#tree tbody");
    this.filter = document.getElementById("filter");
    this.flagged = document.getElementById("flagged");
    this.filter.oninput = this.flagged.onchange = () => this.show();
    this.headings = COLUMNS.map((column) => html("th", {
      scope: "col", class: column.isWords ? "words" : column.bar ? "bar" : "",
      style: column.width ? `width:${column.width}rem` : "",
    }, html("button", { type: "button", onclick: () => this.sortBy(column) }, column.name)));
    document.querySelector("#tree thead").append(html("tr", {}, this.headings));
    this.more = html("button", { type: "button", class: "link", onclick: () => this.extend() }, "More");
    document.getElementById("regions").append(this.more);
    new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.extend(),
      { rootMargin: "600px" }).observe(this.more);
    this.show();
  }

  // What was not measured comes last, either way.
  sortBy(column) {
    this.ascends = this.column === column ? !this.ascends : Boolean(column.ascends);
    this.column = column;
    const order = (a, b) => {
      const [x, y] = [column.value(a), column.value(b)];
      if (x == null || y == null) return (x == null) - (y == null);
      return (this.ascends ? 1 : -1) * ((x > y) - (x < y));
    };
    for (const siblings of [this.roots, ...this.regions.map((region) => region.children)])
      siblings.sort(order);
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[COLUMNS.indexOf(column)]
      .setAttribute("aria-sort", this.ascends ? "ascending" : "descending");
    this.show();
  }

  // Those that match, with the regions around them.
  visible(siblings, text) {
    return siblings.flatMap((region) => {
      const inner = this.visible(region.children, text);
      const matches = region.path.toLowerCase().includes(text)
        && (!this.flagged.checked || region.flagged);
      return matches || inner.length ? [region, ...(region.isFolded ? [] : inner)] : [];
    });
  }

  show(atLeast = 0) {
    this.listed = this.visible(this.roots, this.filter.value.trim().toLowerCase());
    this.drawn = 0;
    this.body.replaceChildren();
    document.getElementById("shown").textContent = this.listed.length < this.regions.length
      ? `${WHOLE.format(this.listed.length)} of ${WHOLE.format(this.regions.length)}` : "";
    this.extend(Math.max(atLeast, ROWS_AT_ONCE));
  }

  extend(count = ROWS_AT_ONCE) {
    for (const region of this.listed.slice(this.drawn, this.drawn += count)) {
      this.body.append(region.row ??= this.row(region));
      if (region.details) this.body.append(region.details);
    }
    this.more.hidden = this.drawn >= this.listed.length;
    if (this.more.hidden && data.outside != null && this.listed.length === this.regions.length)
      this.body.append(this.outside ??= this.outsideRow());
  }

  outsideRow() {
    const share = percent(shareOfRun(data.outside));
    return html("tr", { class: "quiet" },
      html("td", { style: "padding-left:1.8rem" }, "(outside all regions)"),
      COLUMNS.slice(1).map(({ name }) => html("td", {}, ["share", "self"].includes(name) && share)));
  }

  row(region) {
    region.fold = region.children.length ? html("button", {
      type: "button", class: "fold", "aria-expanded": !region.isFolded,
      "aria-label": `Regions inside ${region.name}`, onclick: () => this.fold(region),
    }) : html("span", { class: "fold" });
    region.button = html("button", {
      type: "button", class: "name", title: region.path, "aria-expanded": false,
      onclick: () => this.toggle(region),
    }, region.name);
    const indent = `padding-left:${Math.min(region.depth, 10)}rem`;
    return html("tr", { class: "region" },
      html("td", {}, html("div", { class: "label", style: indent }, region.fold, region.button)),
      COLUMNS.slice(1, -1).map(({ value, text, bar }) => {
        const part = (value(region) ?? 0) / (bar === "busy" ? 1 : this.longest);
        const words = text === duration ? duration(value(region)) : text(value(region), region);
        return html("td", bar ? { class: `bar ${bar}`, style: `--part:${part}` } : {}, words);
      }),
      html("td", { class: region.diverges ? "words flag" : "words" },
        region.verdict + (region.diverges ? " !" : "")));
  }

  fold(region) {
    region.isFolded = !region.isFolded;
    region.fold.setAttribute("aria-expanded", !region.isFolded);
    this.show(this.drawn);
    region.fold.focus();
  }

  toggle(region) {
    region.details?.remove();
    region.details = region.details ? null : html("tr", { class: "details" },
      html("td", { colspan: COLUMNS.length }, details(region)));
    if (region.details) region.row.after(region.details);
    region.row.classList.toggle("opened", Boolean(region.details));
    region.button.setAttribute("aria-expanded", Boolean(region.details));
  }

  open(region) {
    for (let outer = region; (outer = this.regions[outer.parent]);) {
      outer.isFolded = false;
      outer.fold?.setAttribute("aria-expanded", true);
    }
    [this.filter.value, this.flagged.checked] = ["", false];
    this.show();
    this.extend(Math.max(0, this.listed.indexOf(region) + 20 - this.drawn));
    if (!region.details) this.toggle(region);
    region.button.focus({ preventScroll: true });
    region.row.scrollIntoView({ block: "start" });
  }
}

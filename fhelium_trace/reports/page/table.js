// The table of regions and its controls. It draws whatever the page's state says.

function toggled(numbers, number) {
  return numbers.includes(number) ? numbers.filter((each) => each !== number) : [...numbers, number];
}

// A key's share is also in the shares of the regions inside it, which are listed beside it.
function isCountedTwice(region, state) {
  return !state.isFlat && region.kind === "key" && hasInnerRegions(region);
}

function cellClass(column) {
  return column.isWords ? "words" : column.width ? "figure" : "";
}

function findingMark({ findings }) {
  const words = findings && `finding ${findings[0]}${findings.length > 1 ? ` +${findings.length - 1}` : ""}`;
  return words && html("span", { class: "count flag" }, words);
}

class RegionTable {
  constructor(regions, pageState) {
    linkRegions(regions);
    this.regions = regions;
    this.nameWidth = widthForNames(regions);
    this.longest = greatest([1, ...regions.flatMap((region) => [valueOf(region, "total"), valueOf(region, "device-total")])]);
    this.table = byId("tree");
    this.body = this.table.tBodies[0];
    this.details = new Map();
    this.pageState = pageState;
    pageState.onRestore(() => this.draw());
    this.connectControls();
    this.draw();
  }

  get state() {
    return this.pageState.now;
  }

  get collapsedList() {
    return isFiltering(this.state) ? "collapsedInFilter" : "collapsed";
  }

  change(changes, options) {
    this.pageState.change(changes, options);
    this.draw();
  }

  // Opening or closing a region leaves the other rows as they are.
  toggle(region) {
    this.pageState.change({ opened: toggled(this.state.opened, region.number) });
    const name = byId(`name-${region.number}`), row = name.closest("tr");
    const isOpen = row.classList.toggle("opened");
    name.setAttribute("aria-expanded", isOpen);
    if (isOpen) row.after(this.detailsRow(region));
    else row.nextElementSibling.remove();
  }

  // For a change after which the table is read from its top.
  relist(changes, options) {
    const { top } = this.table.getBoundingClientRect(), tableY = scrollY + top;
    this.change({ rowCount: ROWS_AT_ONCE, ...changes }, options);
    if (top < 0) scrollTo(0, tableY);
  }

  connectControls() {
    const [filter, flagged, innermost, sort] = ["filter", "flagged", "innermost", "sort"].map(byId);
    const parents = this.regions.filter((region) => region.children.length).map(({ number }) => number);
    const setView = (isFlat) => this.relist({ isFlat, isReversed: this.state.sort != null && this.state.isReversed });
    byId("as-tree").onclick = () => setView(false);
    byId("as-flat").onclick = () => setView(true);
    filter.oninput = () => this.relist({ filter: filter.value, collapsedInFilter: [] }, { isTyping: true });
    filter.onblur = () => (this.pageState.isTyping = false);
    flagged.onchange = () => this.relist({ flagged: flagged.checked, collapsedInFilter: [] });
    innermost.onchange = () => this.relist({ innermost: innermost.checked });
    byId("collapse").onclick = () => this.relist({ [this.collapsedList]: parents });
    byId("expand").onclick = () => this.relist({ [this.collapsedList]: [] });
    sort.append(...COLUMNS.map(({ id, name }) => html("option", { value: id }, name)));
    sort.onchange = () => this.relist({ sort: sort.value, isReversed: false });
    byId("headings").append(disclosure("What the columns mean", () => html("ul", {},
      COLUMNS.slice(1).map(({ name, meaning }) => html("li", {}, html("b", {}, `${name}: `), meaning)))));
    byId("more").onclick = () => this.extend();
    new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.extend(),
      { rootMargin: "600px" }).observe(byId("more"));
  }

  drawControls() {
    const { state } = this, count = this.regions.filter(({ kind }) => kind !== "all-keys").length;
    const hasParents = this.regions.some((region) => region.children.length);
    byId("as-tree").setAttribute("aria-pressed", !state.isFlat);
    byId("as-flat").setAttribute("aria-pressed", state.isFlat);
    if (byId("filter").value !== state.filter) byId("filter").value = state.filter;
    byId("flagged").checked = state.flagged;
    byId("innermost").checked = state.innermost;
    byId("innermost").parentNode.hidden = !state.isFlat || !hasParents;
    byId("folding").hidden = state.isFlat || !hasParents;
    byId("sort").value = sortOf(state).column.id;
    byId("sort").parentNode.hidden = this.columns.length === COLUMNS.length;
    byId("shown").textContent = this.matching.size < count
      ? `${WHOLE.format(this.matching.size)} of ${WHOLE.format(count)}` : "";
    byId("legend").textContent = [
      !this.listed.length && data.noMatch,
      this.listed.some((region) => isCountedTwice(region, state))
        && "A share in parentheses is one key's part of the row above. It includes the regions inside.",
      this.listed.some((region) => this.columns.some((column) => column.text?.(region).startsWith("≈")))
        && "≈ takes the calls without device time to be like the others.",
      this.columns.length < COLUMNS.length && "Open a region for the figures that have no room here.",
    ].filter(Boolean).join(" ");
  }

  // The control that had the focus is made anew, and gets the focus back.
  draw() {
    const { state } = this, focused = document.activeElement;
    const { isStacked, columns } = layoutFor(pageWidth(), this.nameWidth, sortOf(state).column);
    this.columns = columns;
    this.collapsed = new Set(state[this.collapsedList]);
    this.matching = matchingRegions(this.regions, state);
    this.listed = listRegions(this.regions, state, this.matching, this.collapsed);
    this.table.classList.toggle("stacked", isStacked);
    this.table.tHead.replaceChildren(html("tr", {}, columns.map((column) => this.heading(column, isStacked))));
    this.body.replaceChildren();
    this.drawn = 0;
    this.drawRows();
    this.drawControls();
    if (focused !== document.activeElement) (byId(focused.id) ?? focused).focus({ preventScroll: true });
  }

  drawRows() {
    for (const region of this.listed.slice(this.drawn, this.state.rowCount)) {
      const isOpen = this.state.opened.includes(region.number);
      this.body.append(this.row(region, isOpen));
      if (isOpen) this.body.append(this.detailsRow(region));
    }
    this.drawn = this.state.rowCount;
    const isWhole = byId("more").hidden = this.drawn >= this.listed.length;
    if (isWhole && data.outside != null && !isFiltering(this.state)) this.body.append(this.outsideRow());
  }

  extend() {
    if (this.drawn >= this.listed.length) return;
    this.pageState.amend({ rowCount: this.drawn + ROWS_AT_ONCE });
    this.drawRows();
  }

  heading(column, isStacked) {
    const sorted = sortOf(this.state), isSorted = sorted.column === column;
    const onclick = () => this.relist({ sort: column.id, isReversed: isSorted && !this.state.isReversed });
    return html("th", {
      scope: "col", class: cellClass(column),
      ...(column.width && !isStacked && { style: `width:${column.width}px` }),
      ...(isSorted && { "aria-sort": sorted.ascends ? "ascending" : "descending" }),
    }, html("button", { type: "button", id: `sort-${column.id}`, onclick }, column.name));
  }

  row(region, isOpen) {
    const isKey = region.kind === "key" && !this.state.isFlat;
    const isContext = !this.matching.has(region) && !region.children.some(
      (child) => child.kind === "key" && this.matching.has(child));
    const classes = ["region", isOpen && "opened", isKey && "of-key", isContext && "context"];
    return html("tr", { class: classes.filter(Boolean).join(" ") },
      this.nameCell(region, isOpen), this.columns.slice(1).map((column) => this.cell(region, column)));
  }

  nameCell(region, isOpen) {
    const { isFlat } = this.state, { number } = region, parts = nameParts(region, isFlat);
    const name = html("button", {
      type: "button", class: "name", id: `name-${number}`, "aria-label": parts.join(" "), "aria-expanded": isOpen,
      onclick: () => this.toggle(region),
    }, cuttableParts(parts));
    if (isFlat) return html("td", {}, html("div", { class: "label" }, name, findingMark(region)), outerPath(region));
    const list = this.collapsedList;
    const fold = region.children.length ? html("button", {
      type: "button", class: "fold", id: `fold-${number}`,
      "aria-label": `Regions inside ${parts.join(" ")}`, "aria-expanded": !this.collapsed.has(number),
      onclick: () => this.change({ [list]: toggled(this.state[list], number) }),
    }) : html("span", { class: "fold" });
    return html("td", {}, html("div", { class: "label", style: `--depth:${region.depth}` }, fold, name,
      region.keyCount && html("span", { class: "count" }, `${WHOLE.format(region.keyCount)} keys`),
      findingMark(region)));
  }

  cell(region, column) {
    const value = column.value(region), text = column.text(region), kind = cellClass(column);
    // The opened region has the same terms, so these stay out of the Tab key's way.
    const explained = (word) => term(text, data.terms[word], { tabindex: -1 });
    if (column.isWords) return html("td", { class: region.diverges ? `${kind} flag` : kind }, explained(region.verdict));
    if (text === "idle") return html("td", { class: `${kind} quiet` }, explained(text));
    if (column.bar && value) {
      const part = value / (column.bar === "busy" ? 1 : this.longest);
      return html("td", { class: `${kind} bar ${column.bar}`, style: `--part:${part}` }, text);
    }
    if (["share", "self"].includes(column.id) && value != null && isCountedTwice(region, this.state))
      return html("td", { class: `${kind} quiet` }, `(${text})`);
    return html("td", { class: kind }, text);
  }

  // Kept once drawn, with whatever the reader has opened in it.
  detailsRow(region) {
    if (!this.details.has(region))
      this.details.set(region, html("tr", { class: "details" }, html("td", {}, details(region))));
    const row = this.details.get(region);
    row.cells[0].colSpan = this.columns.length;
    return row;
  }

  outsideRow() {
    return html("tr", { class: "outside quiet" },
      html("td", {}, html("div", { class: "label" },
        !this.state.isFlat && html("span", { class: "fold" }), "(outside all regions)")),
      this.columns.slice(1).map((column) =>
        html("td", { class: cellClass(column) }, ["share", "self"].includes(column.id) && data.outside)));
  }

  // Opens a region and goes to it, undoing whatever would hide it.
  reveal(region) {
    const around = new Set();
    for (let outer = region.outer; outer; outer = outer.outer) around.add(outer.number);
    const next = {
      ...this.state, filter: "", flagged: false, innermost: false,
      isFlat: this.state.isFlat && region.kind !== "all-keys",
      collapsed: this.state.collapsed.filter((number) => !around.has(number)),
      opened: [...new Set([...this.state.opened, region.number])],
    };
    const listed = listRegions(this.regions, next, matchingRegions(this.regions, next), new Set(next.collapsed));
    const rowCount = Math.max(next.rowCount, listed.indexOf(region) + ROWS_AT_ONCE / 2);
    this.change({ ...next, rowCount }, { isJump: true });
    const name = byId(`name-${region.number}`);
    name.focus({ preventScroll: true });
    name.closest("tr").scrollIntoView({ block: "start" });
  }
}

// What the reader has chosen. It is kept in the browser's history, so Back and Forward restore it.

const ROWS_AT_ONCE = 100; // more are drawn as the end of the table comes into view

const FIRST_STATE = {
  isFlat: data.sort != null,
  sort: data.sort, // a column's id
  isReversed: false,
  filter: "",
  flagged: false,
  innermost: false,
  opened: [], // these three hold regions' numbers
  collapsed: [],
  collapsedInFilter: [], // apart, so that a filter shows its matches and leaves the tree as it was
  rowCount: ROWS_AT_ONCE,
  profile: null, // what the heaviest lines and the flame graph show: see profile.js
};

class PageState {
  // A reload keeps the state, unless the file has been written again with other regions.
  constructor() {
    this.report = `${data.wall} ${data.regions.length} ${data.sort}`;
    this.restore();
    addEventListener("popstate", () => this.restore());
  }

  // `draw` is called after Back or Forward.
  onRestore(draw) {
    addEventListener("popstate", draw);
  }

  restore() {
    this.now = history.state?.report === this.report ? history.state : { ...FIRST_STATE, report: this.report };
    this.isTyping = false;
  }

  // Makes a step that Back undoes. The letters of a filter are one step together. A jump to
  // another place on the page is a step even if nothing else changes.
  change(changes, { isTyping = false, isJump = false } = {}) {
    const next = { ...this.now, ...changes };
    if (!isJump && JSON.stringify(next) === JSON.stringify(this.now)) return;
    if (isTyping && this.isTyping) history.replaceState(next, "");
    else history.pushState(next, "");
    [this.now, this.isTyping] = [next, isTyping];
  }

  // Changes the present step.
  amend(changes) {
    this.now = { ...this.now, ...changes };
    history.replaceState(this.now, "");
  }
}

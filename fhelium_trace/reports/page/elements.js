// Making elements, and figures as people read them. Text only ever goes in as text nodes.

// A large page's data is compressed.
async function readData(text) {
  if (text.startsWith("{")) return JSON.parse(text);
  const letters = atob(text), bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const data = await readData(byId("data").textContent);
const MEAN = 1, P50 = 3; // in a clock's `figures`

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Where a table of many columns has no room, each cell shows its own heading.
// A heading is a name, or a column of the data with its name and meaning.
function textTable(headings, rows, classes = []) {
  const names = headings.map((each) => each.name ?? each);
  const heading = (name, column) =>
    html("th", { scope: "col", class: classes[column] ?? "" }, term(name, headings[column].meaning));
  const cell = (content, column) =>
    html("td", { class: classes[column] ?? "", "data-heading": names[column] }, content);
  return html("div", { class: headings.length > 4 ? "listing wide" : "listing" }, html("table", {},
    html("thead", {}, html("tr", {}, names.map(heading))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell))))));
}

// `content` is called when the reader first opens it.
function disclosure(summary, content) {
  const node = html("details", {}, html("summary", {}, summary));
  node.addEventListener("toggle", () => filled(node, {}, [content()]), { once: true });
  return node;
}

// A word that shows its meaning below itself when it is pressed. With no meaning, it is plain text.
function term(word, meaning = Object.hasOwn(data.terms, word) && data.terms[word], attributes = {}) {
  if (!meaning) return word;
  const box = byId("meaning"), hide = () => (box.hidden = true);
  const onclick = ({ currentTarget }) => {
    if (!box.hidden && box.term === currentTarget) return hide();
    currentTarget.focus(); // Safari gives a clicked button no focus
    Object.assign(box, { hidden: false, textContent: meaning, term: currentTarget }).style.left = 0;
    const { left, bottom } = currentTarget.getBoundingClientRect();
    box.style.left = `${Math.max(4, Math.min(left, document.documentElement.clientWidth - box.offsetWidth - 4))}px`;
    box.style.top = `${scrollY + bottom + 4}px`;
  };
  const onkeydown = ({ key }) => key === "Escape" && hide();
  return html("button", { type: "button", class: "term", onclick, onkeydown, onblur: hide, ...attributes }, word);
}

// A line of source: where it is, and its text if the page has that.
function sourceLine(place, text, ...more) {
  return html("p", { class: "place" }, html("b", {}, place), text && html("code", {}, text), more);
}

function link(text, onclick) {
  return html("button", { type: "button", class: "link", onclick }, text);
}

function byId(id) {
  return document.getElementById(id);
}

function pageWidth() {
  return document.querySelector("main").clientWidth;
}

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

function duration(ns, exact = true) {
  const units = [["ns", 1], ["µs", 1e3], ["ms", 1e6], ["s", 1e9]];
  const [unit, size] = units.find(([, size]) => ns < 999.5 * size) ?? units[3];
  const value = ns / size;
  if (unit === "ns" || value >= 999.5) return `${WHOLE.format(value)} ${unit}`;
  return `${exact ? value.toPrecision(3) : +value.toPrecision(3)} ${unit}`;
}

function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

function size(bytes) {
  const power = [0, 1, 2, 3].find((each) => bytes < 999.5 * 1000 ** each) ?? 4;
  return `${+(bytes / 1000 ** power).toPrecision(3)} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

function sum(values) {
  return values.reduce((a, b) => a + b, 0);
}

function least(values) {
  return values.reduce((a, b) => Math.min(a, b), Infinity);
}

function greatest(values) {
  return values.reduce((a, b) => Math.max(a, b), -Infinity);
}

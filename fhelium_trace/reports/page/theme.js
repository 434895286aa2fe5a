// The theme: the reader's choice, or else the system's. It is set before the data is read.

const THEME_KEY = "fhelium_trace theme", prefersDark = matchMedia("(prefers-color-scheme: dark)");

// A browser may refuse storage, as in a sandboxed frame. The choice then lasts as long as the page.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

let chosenTheme = withStorage((storage) => storage.getItem(THEME_KEY));

function drawTheme() {
  const isDark = chosenTheme ? chosenTheme === "dark" : prefersDark.matches;
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").setAttribute("aria-pressed", isDark);
}

// To choose the system's theme is to follow the system again.
byId("theme").onclick = () => {
  const isDark = !document.documentElement.classList.contains("dark");
  chosenTheme = isDark === prefersDark.matches ? "" : isDark ? "dark" : "light";
  withStorage((storage) => storage.setItem(THEME_KEY, chosenTheme));
  drawTheme();
};
prefersDark.onchange = drawTheme;
drawTheme();

// Puts the page together.

const data = JSON.parse(document.getElementById("data").textContent);
const flames = data.flames.filter((flame) => flame.frames.length);
const parts = [
  ["Findings", data.sections.flatMap(findingsSection)],
  ["Flamegraph", flames.flatMap((flame) => [h("h2", {}, `Where ${flame.noun}s spend their time`), flamegraph(flame)])],
  ["Over time", data.timelines.length ? [h("h2", {}, "Over time"), charts(data.timelines, data.durationMs)] : []],
  ["Tables", data.tables.flatMap(sortableTable)],
].filter(([, content]) => content.length);
const anchor = (name) => name.toLowerCase().replace(" ", "-");

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

document.title = `${data.title} · spanscope`;
document.addEventListener("toggle", revealSubject, true);
document.body.append(
  h(
    "header",
    {},
    h("b.brand", {}, "spanscope"),
    h("nav", {}, parts.map(([name]) => h("a", { href: `#${anchor(name)}` }, name))),
    h("button", { onclick: switchTheme }, "Light / dark"),
  ),
  h(
    "main",
    {},
    h("h1", {}, data.title),
    h("p.muted", {}, data.overview),
    data.warnings.map((warning) => h("p.notice", {}, h("b", {}, "Warning: "), warning)),
    data.notes.map((note) => h("p.notice.note", {}, h("b", {}, "Note: "), note)),
    parts.map(([name, content]) => h("section", { id: anchor(name) }, content)),
  ),
);

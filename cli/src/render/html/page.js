// Builds the page from the document, whose types are in `document/mod.rs`.

const data = JSON.parse(document.getElementById("data").textContent);
const anchor = (name) => name.toLowerCase().replace(" ", "-");

/** The function that draws each kind of `Block`. */
const BLOCKS = {
  heading: (title) => h("h2", {}, title),
  sentence: (text) => h("p", {}, text),
  notices: ({ tone, label, texts }) => texts.map((text) => h(`p.notice.${tone}`, {}, h("b", {}, `${label}: `), text)),
  entry: entryCard,
  breakdown,
  table: sortableTable,
  tree: treeTable,
  leftOut: (text) => h("p.muted", {}, text),
  flamegraph,
  charts,
};
const drawBlocks = (blocks) => blocks.map(({ type, content }) => BLOCKS[type](content));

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
    h("nav", {}, data.parts.map(({ name }) => h("a", { href: `#${anchor(name)}` }, name))),
    h("button", { onclick: switchTheme }, "Light / dark"),
  ),
  h(
    "main",
    {},
    h("h1", {}, data.title),
    drawBlocks(data.opening),
    data.parts.map(({ name, blocks }) => h("section", { id: anchor(name) }, drawBlocks(blocks))),
  ),
);

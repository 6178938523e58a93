// Tables, which sort by any column, and the call tree, which keeps its order.

function sortableTable({ title, headers, rows }) {
  const body = h("tbody", {});
  const line = ([name, cells]) => h("tr", {}, h("td", {}, h("code", {}, name)), cells.map(([text]) => h("td", {}, text)));
  const heads = ["name", ...headers].map((name, column) => h("th", { scope: "col" }, h("button", { onclick: () => sort(column) }, name)));

  const value = ([, cells], column) => cells[column - 1][1] ?? -Number.MAX_VALUE;

  function sort(column) {
    const [first, second] = column === 0 ? ["ascending", "descending"] : ["descending", "ascending"];
    const order = heads[column].getAttribute("aria-sort") === first ? second : first;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[column].setAttribute("aria-sort", order);
    const compare = (a, b) => (column === 0 ? a[0].localeCompare(b[0]) : value(a, column) - value(b, column));
    body.replaceChildren(...[...rows].sort(order === "ascending" ? compare : (a, b) => compare(b, a)).map(line));
  }

  // The rows start in the document's order, which is marked if it is that of the first figure.
  const isRanked = rows.every((row, at) => row[1][0][1] !== null && (at === 0 || value(rows[at - 1], 1) >= value(row, 1)));
  if (isRanked) heads[1].setAttribute("aria-sort", "descending");
  rows.forEach((row) => body.append(line(row)));
  return [h("h2", {}, title), tableCard(title, heads, body)];
}

function treeTable({ title, remark, headers, rows }) {
  const body = h("tbody", {});
  for (const { depth, name, figures } of rows) {
    const style = { paddingLeft: `${12 + Math.min(depth, 24) * 14}px` };
    body.append(h("tr", {}, h("td", { style }, styled(name)), figures.map((figure) => h("td", {}, figure))));
  }
  const heads = ["name", ...headers].map((name) => h("th.muted", { scope: "col" }, name));
  return [h("h2", {}, title, h("span.muted", {}, `, ${remark}`)), tableCard(title, heads, body)];
}

function tableCard(title, heads, body) {
  return h("div.card.scrolls", { tabindex: 0 }, h("table", { "aria-label": title }, h("thead", {}, h("tr", {}, heads)), body));
}

// Tables that sort by any column.

function sortableTable({ table: { title, headers, rows }, total }) {
  const body = h("tbody", {});
  const line = ([name, cells]) => h("tr", {}, h("td", {}, h("code", {}, name)), cells.map(([text]) => h("td", {}, text)));
  const heads = ["name", ...headers].map((name, column) => h("th", { scope: "col" }, h("button", { onclick: () => sort(column) }, name)));

  function sort(column) {
    const [first, second] = column === 0 ? ["ascending", "descending"] : ["descending", "ascending"];
    const order = heads[column].getAttribute("aria-sort") === first ? second : first;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[column].setAttribute("aria-sort", order);
    const compare = (a, b) => (column === 0 ? a[0].localeCompare(b[0]) : a[1][column - 1][1] - b[1][column - 1][1]);
    body.replaceChildren(...[...rows].sort(order === "ascending" ? compare : (a, b) => compare(b, a)).map(line));
  }

  sort(1);
  const table = h("table", { "aria-label": title }, h("thead", {}, h("tr", {}, heads)), body);
  return [h("h2", {}, title), h("div.card.scrolls", { tabindex: 0 }, table), leftOut(rows.length, total, "rows")];
}


// The op table: sorted and filtered as indices, with only a page of rows in the document.

function opTable(table, ops, runtime) {
  const PAGE = 25;
  const text = (column, id) => ops[column].values[ops[column].indices[id]];
  const allMs = ops.time.reduce((sum, ms) => sum + ms, 0);
  const columns = [
    { title: "Op", key: "name", style: "name", below: "source" },
    { title: runtime, key: "runtime", format: duration },
    { title: "As written", key: "time", format: duration },
    { title: "Spread", key: "spread", format: duration },
    { title: "Fused", key: "fused", format: duration },
    { title: "Least", key: "least", format: duration },
    { title: "Type", key: "type", style: "name type", below: "remark" },
    { title: "Shapes", key: "shapes", style: "name shapes" },
    { title: "Calls", key: "calls", format: (calls) => calls.toLocaleString("en") },
    { title: "GFLOP/s", key: "gflops", format: significant },
    { title: "GB/s", key: "gbs", format: significant },
    { title: "Bound", key: "bound", style: "words" },
    { title: "Lost", key: "lost", format: duration },
  ].filter(({ key, format }) => !format || ops[key].some((value) => value !== null && (key !== "calls" || value > 1)));
  const styleOf = (column) => column.style ?? "number";
  const order = ops.time.map((_, id) => id);
  let sorting, descending, matches, shown, named;

  const breakable = (name) => name.split(/(?<=\/)/).flatMap((part) => [part, element("wbr")]);

  function cell(column, id) {
    const made = element("td", styleOf(column));
    if (!column.format) made.append(...breakable(text(column.key, id)));
    else if (ops[column.key][id] !== null) made.append(column.format(ops[column.key][id]));
    if (column.below) made.append(element("small", "muted", text(column.below, id)));
    return made;
  }

  function showMore(count) {
    for (const id of matches.slice(shown, shown + count)) {
      table.tBodies[0].append(element("tr", id === named ? "named" : "", ...columns.map((column) => cell(column, id))));
    }
    shown += count;
    byId("ops-more").hidden = shown >= matches.length;
  }

  // Every word must be in some column of text.
  function filter() {
    matches = order;
    for (const word of byId("ops-filter").value.toLowerCase().split(/\s+/).filter(Boolean)) {
      const hits = Object.values(ops)
        .filter((column) => column.indices)
        .map(({ values, indices }) => [values.map((v) => v.toLowerCase().includes(word)), indices]);
      matches = matches.filter((id) => hits.some(([hit, indices]) => hit[indices[id]]));
    }
    const ms = matches.reduce((sum, id) => sum + ops.time[id], 0);
    byId("ops-status").textContent =
      `${counted(matches.length, "op")}, ${duration(ms)}, ${percent(ms / allMs)} of the time as written`;
    table.tBodies[0].replaceChildren();
    shown = 0;
    showMore(PAGE);
  }

  function sortBy(column) {
    descending = column === sorting ? !descending : Boolean(column.format);
    sorting = column;
    const keys = column.format
      ? ops[column.key].map((value) => value ?? (descending ? -Infinity : Infinity))
      : ops.time.map((_, id) => text(column.key, id));
    const sign = descending ? -1 : 1;
    order.sort((a, b) => (keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : a - b));
    const direction = descending ? "descending" : "ascending";
    for (const other of columns) other.header.ariaSort = other === column ? direction : null;
    filter();
  }

  for (const column of columns) {
    const button = element("button", "", column.title);
    button.onclick = () => sortBy(column);
    column.header = element("th", styleOf(column), button);
    column.header.scope = "col";
  }
  table.tHead.append(element("tr", "", ...columns.map((column) => column.header)));
  byId("ops-filter").oninput = filter;
  byId("ops-more").onclick = () => showMore(Math.min(shown * 3, 1000));
  sortBy(columns.find(({ format }) => format) ?? columns[0]);

  // A link to an op shows it first, and marked.
  function showNamed() {
    named = Number(location.hash.match(/^#op-(\d+)$/)?.[1]);
    if (!(named < order.length)) return;
    order.unshift(...order.splice(order.indexOf(named), 1));
    byId("ops-filter").value = "";
    filter();
    table.tBodies[0].firstChild.scrollIntoView({ block: "center", inline: "start" });
  }
  addEventListener("hashchange", showNamed);
  showNamed();
}

opTable(byId("ops-table"), data.ops, data.runtime);


// The flame graph: a button for each node that is wide enough to see.

function flameGraph(graph, status, trees) {
  const ROW = 24;
  const LETTER = 7;
  let root, zoomed, boxes;

  function adopt(node, parent) {
    node.parent = parent;
    node.depth = parent ? parent.depth + 1 : 0;
    node.children.forEach((child) => adopt(child, node));
  }

  const describe = (node) =>
    `${node.name}: ${duration(node.ms)}, ${percent(node.ms / root.ms)} of the time, ${counted(node.ops, "op")}`;

  function addBox(node, left, width, pixels) {
    const box = element("button", `tint-${node.tint}`);
    // A few letters of a name tell nothing, so a box has its whole label, most of it, or none.
    const [label, room] = [node.depth <= zoomed.depth ? node.name : node.label, Math.floor(pixels / LETTER) - 1];
    if (room >= label.length) box.append(label);
    else if (room >= 10) box.append(`${label.slice(0, room >> 1)}…${label.slice(1 - ((room + 1) >> 1))}`);
    if (room > label.length + 9) box.append(element("span", "muted", duration(node.ms)));
    box.classList.toggle("above", node.depth < zoomed.depth);
    box.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${node.depth * ROW}px`;
    box.title = box.ariaLabel = describe(node);
    box.tabIndex = node === zoomed ? 0 : -1;
    box.onclick = () => zoom(node, true);
    box.onfocus = box.onmouseenter = () => (status.textContent = describe(node));
    box.onkeydown = (event) => move(event, node);
    boxes.set(node, box);
  }

  function zoom(node, focus) {
    zoomed = node;
    boxes = new Map();
    const pixels = graph.clientWidth;
    const addTree = (node, left) => {
      const width = node.ms / zoomed.ms;
      if (width * pixels < 0.25) return;
      addBox(node, left, width, width * pixels);
      for (const child of node.children) {
        addTree(child, left);
        left += child.ms / zoomed.ms;
      }
    };
    for (let above = node.parent; above; above = above.parent) addBox(above, 0, 1, pixels);
    addTree(node, 0);
    let deepest = 0;
    const all = document.createDocumentFragment();
    for (const [shown, box] of boxes) {
      deepest = Math.max(deepest, shown.depth);
      all.append(box);
    }
    graph.replaceChildren(all);
    graph.style.height = `${(deepest + 1) * ROW}px`;
    status.textContent = describe(node);
    if (focus) boxes.get(node).focus({ preventScroll: true });
  }

  function move(event, node) {
    if (event.key === "Escape") return zoom(root, true);
    const row = [...boxes.keys()].filter((other) => other.depth === node.depth);
    const targets = {
      ArrowUp: node.parent,
      ArrowDown: node.children.find((child) => boxes.has(child)),
      ArrowLeft: row[row.indexOf(node) - 1],
      ArrowRight: row[row.indexOf(node) + 1],
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    boxes.get(targets[event.key])?.focus();
  }

  // Each switch sets one choice: whose time is shown, or what it is stacked by.
  const chosen = { whose: trees.runtime.scope ? "runtime" : "ours", stacking: "scope" };
  const switches = document.querySelectorAll("[data-whose], [data-stacking]");
  function show(choice) {
    Object.assign(chosen, choice);
    for (const button of switches) {
      button.ariaPressed = Object.entries(button.dataset).every(([key, value]) => chosen[key] === value);
    }
    root = trees[chosen.whose][chosen.stacking] ?? trees[chosen.whose].scope;
    adopt(root, null);
    zoom(root, false);
  }
  switches.forEach((button) => (button.onclick = () => show(button.dataset)));
  addEventListener("resize", () => zoom(zoomed, graph.contains(document.activeElement)));
  show({});
}

if (byId("flame-graph")) flameGraph(byId("flame-graph"), byId("flame-status"), data.flames);

// One function's control-flow graph and code.

const DRAWN_BLOCKS = 150;

// A block's row is its longest path from a root, leaving out the edges that close a loop.
function assignRows(nodes) {
  const finished = [];
  const visit = (node) => {
    node.state = "open";
    for (const edge of node.edges) {
      edge.isBack = edge.to.state === "open";
      if (!edge.to.state) visit(edge.to);
    }
    node.state = "done";
    finished.push(node);
  };
  for (const node of nodes) if (!node.state) visit(node);
  for (const node of finished.reverse()) {
    for (const edge of node.edges) if (!edge.isBack) edge.to.row = Math.max(edge.to.row, node.row + 1);
  }
}

function drawGraph({ blocks, edges, instructions }, select) {
  const [width, height, across, down] = [92, 32, 108, 62];
  const counts = new Map(instructions.map(([address, , count]) => [address, count]));
  const all = blocks.map(([first, last]) => ({ first, last, count: counts.get(first), edges: [], row: 0, pulls: [] }));
  const ran = all.filter((node) => node.count > 0);
  const hottest = [...ran].sort((a, b) => b.count - a.count).slice(0, DRAWN_BLOCKS);
  const nodes = ran.filter((node) => hottest.includes(node));
  const byFirst = new Map(nodes.map((node) => [node.first, node]));
  const byLast = new Map(nodes.map((node) => [node.last, node]));
  for (const [from, to, count] of edges) if (byFirst.has(to)) byLast.get(from)?.edges.push({ to: byFirst.get(to), count });
  assignRows(nodes);

  const rows = [];
  for (const node of nodes) (rows[node.row] ??= []).push(node);
  const full = Math.max(1, ...rows.map((row) => row.length)) * across + 160;
  const pull = (node) => node.pulls.reduce((sum, x) => sum + x, 0) / node.pulls.length || 0;
  for (const row of rows) {
    row.sort((a, b) => pull(a) - pull(b)).forEach((node, column) => {
      [node.x, node.y] = [full / 2 + (column - (row.length - 1) / 2) * across, node.row * down + 16];
      for (const edge of node.edges) edge.to.pulls.push(node.x);
    });
  }

  const most = hottest[0]?.count ?? 1;
  const paths = nodes.flatMap((from) => from.edges.map(({ to, count, isBack }) => {
    // An edge that skips rows or goes back swings out, so as not to run through the blocks between.
    const swing = isBack ? width * 1.2 : to.row - from.row > 1 ? -width * 1.1 : 0;
    const [x1, y1, x2, y2] = [from.x + swing / 4, from.y + height, to.x + swing / 4, to.y];
    const d = `M${x1},${y1} C${x1 + swing},${y1 + 20} ${x2 + swing},${y2 - 20} ${x2},${y2}`;
    const stroke = { stroke: isBack ? "#2563eb" : "#475467", "stroke-width": 0.6 + 3 * Math.min(1, count / most), opacity: 0.7 };
    return svg("path", { d, fill: "none", "marker-end": "url(#arrow)", ...stroke }, svg("title", {}, number(count)));
  }));
  const boxes = nodes.map(({ x, y, first, count }) => svg("g", { click: () => select(first) },
    svg("rect", { x: x - width / 2, y, width, height, rx: 4, fill: heatColor(count / most), stroke: "#98a2b3" }),
    svg("text", { x, y: y + 13 }, first),
    svg("text", { x, y: y + 26 }, number(count))));
  const marker = { id: "arrow", markerUnits: "userSpaceOnUse", markerWidth: 8, markerHeight: 8, refX: 7, refY: 4, orient: "auto" };
  const arrow = svg("marker", marker, svg("path", { d: "M0,0 L8,4 L0,8z", fill: "#475467" }));
  const caption = `The ${nodes.length} hottest of ${number(all.length)} blocks. Blue edges close loops; click a block for its code.`;
  return [html("p", { class: "faint" }, caption), svg("svg", { width: full, height: rows.length * down + 16 }, arrow, paths, boxes)];
}

function drawCode({ blocks, instructions }) {
  const starts = new Set(blocks.map(([first]) => first));
  const most = instructions.reduce((most, [, , count]) => Math.max(most, count), 1);
  const rows = instructions.map(([address, text, count, source]) =>
    html("tr", { id: `at-${address}`, class: `${starts.has(address) ? "block" : ""} ${count > 0 ? "" : "cold"}` },
      html("td", { style: count > 0 ? `background:${heatColor(count / most)}` : null }, number(count)),
      html("td", { class: "faint" }, address),
      html("td", { class: "text" }, text),
      html("td", { class: "faint" }, source)));
  return html("table", {}, html("tbody", {}, rows));
}

// Draws one function's control-flow graph.

const BLOCK_BOX = { width: 92, height: 32, cornerRadius: 4, lineHeight: 13 };
/**
 * An edge's stroke has the least width, and a share of the extra by how hot it
 * is.
 */
const EDGE_WIDTH = { least: 0.6, extra: 3 };
/** How far an edge's control points lie below its start and above its end. */
const EDGE_BEND = 20;
const LOOP_EDGE_SWING = BLOCK_BOX.width * 1.2;
const LONG_EDGE_SWING = -BLOCK_BOX.width * 1.1;

/** Folded, a graph has the blocks that make up this share of its cost. */
const HOT_SHARE = 0.95;
/** Folding leaves out no block of a graph that has no more than this. */
const SMALL_GRAPH_BLOCKS = 12;
const MAX_HOT_BLOCKS = 40;
const MAX_BLOCKS = 1500;
const ZOOMS = [
  [null, "100%"],
  ["0.5", "50%"],
  ["0.2", "20%"],
];

/**
 * @param {RunFunction} owner
 * @param {Block[]} blocks
 * @param {Block} chosen It is drawn even if it is cold.
 * @returns {Element[]} The controls and the drawing.
 */
function drawGraph(owner, blocks, chosen) {
  const isFolded = route.query.get("blocks") !== "all";
  const drawn = new Set([chosen, ...chooseBlocks(blocks, isFolded)]);
  const { nodes, width, height } = layOutGraph(blocks, drawn);
  const peak = Math.max(1, ...nodes.map((node) => node.block.executions ?? 0));

  const zoom = Number(route.query.get("zoom")) || 1;
  const size = {
    width: width * zoom,
    height: height * zoom,
    viewBox: `0 0 ${width} ${height}`,
  };
  const drawing = svg("svg", size, drawArrowhead());
  for (const node of nodes) {
    drawing.append(...node.edges.map((edge) => drawEdge(node, edge, peak)));
  }
  // The boxes come last, so that they cover the edges.
  drawing.append(...nodes.map(drawBlock));

  const count = `${formatCount(drawn.size)} of ${plural(blocks.length, "block")}.`;
  const isCut = !isFolded && drawn.size < blocks.length;
  const controls = html(
    "div",
    { class: "controls" },
    switchLinks("blocks", [
      [null, "Hot blocks"],
      ["all", "All"],
    ]),
    switchLinks("zoom", ZOOMS),
    isCut
      ? missing(count, `${showCommand(owner)} --dot`)
      : note(`${count} Blue edges close loops.`),
  );
  return [controls, pane("graph", "Control flow", drawing)];
}

/**
 * @param {Block[]} blocks
 * @param {boolean} isFolded
 * @returns {Block[]}
 */
function chooseBlocks(blocks, isFolded) {
  const hottestFirst = ranked(blocks, (block) => block.cost);
  if (!isFolded || blocks.length <= SMALL_GRAPH_BLOCKS) {
    return hottestFirst.slice(0, MAX_BLOCKS);
  }
  const hot = [];
  let rest = HOT_SHARE * sumOf(blocks, (block) => block.cost);
  while (rest > 0 && hot.length < Math.min(MAX_HOT_BLOCKS, blocks.length)) {
    hot.push(hottestFirst[hot.length]);
    rest -= hot.at(-1).cost;
  }
  return hot;
}

/** @returns {Element} */
function drawArrowhead() {
  const attributes = {
    id: "arrow",
    markerUnits: "userSpaceOnUse",
    markerWidth: 8,
    markerHeight: 8,
    refX: 7,
    refY: 4,
    orient: "auto",
  };
  const triangle = svg("path", { d: "M0,0 L8,4 L0,8z" });
  return svg("marker", attributes, triangle);
}

/**
 * @param {GraphNode} from
 * @param {GraphEdge} edge
 * @param {number} peak The executions of the hottest block.
 * @returns {Element}
 */
function drawEdge(from, edge, peak) {
  const heat = Math.min(1, edge.executions / peak);
  const attributes = {
    d: edgeCurve(from, edge),
    fill: "none",
    "marker-end": "url(#arrow)",
    class: edge.closesLoop ? "edge loop" : "edge",
    "stroke-width": EDGE_WIDTH.least + EDGE_WIDTH.extra * heat,
    opacity: 0.7,
  };
  const tooltip = svg(
    "title",
    {},
    data.profile.countsExecutions ? formatCount(edge.executions) : "",
  );
  return svg("path", attributes, tooltip);
}

/**
 * @param {GraphNode} from
 * @param {GraphEdge} edge
 * @returns {string} The SVG path of a cubic Bézier curve.
 */
function edgeCurve(from, edge) {
  const swing = edgeSwing(from, edge);
  const start = { x: from.x + swing / 4, y: from.y + BLOCK_BOX.height };
  const end = { x: edge.to.x + swing / 4, y: edge.to.y };
  const startControl = `${start.x + swing},${start.y + EDGE_BEND}`;
  const endControl = `${end.x + swing},${end.y - EDGE_BEND}`;
  return `M${start.x},${start.y} C${startControl} ${endControl} ${end.x},${end.y}`;
}

/**
 * An edge that goes back or skips rows swings out, so as not to run through the
 * blocks between.
 * @param {GraphNode} from
 * @param {GraphEdge} edge
 * @returns {number} The distance to the right.
 */
function edgeSwing(from, edge) {
  if (edge.closesLoop) {
    return LOOP_EDGE_SWING;
  }
  const skipsRows = edge.to.row - from.row > 1;
  return skipsRows ? LONG_EDGE_SWING : 0;
}

/**
 * @param {GraphNode} node
 * @returns {Element}
 */
function drawBlock({ x, y, block }) {
  const { width, height, cornerRadius, lineHeight } = BLOCK_BOX;
  const style = `fill: ${spentColor(block.cost)}`;
  const address = block.address.toString(16);
  const sampled = block.cost > 0 ? formatCost(block.cost) : "";
  const amount = data.profile.countsExecutions
    ? formatCount(block.executions)
    : sampled;
  const attributes = { id: blockId(block), href: urlWith({ at: address }) };
  return svg(
    "a",
    attributes,
    svg("rect", {
      x: x - width / 2,
      y,
      width,
      height,
      rx: cornerRadius,
      style,
    }),
    svg("text", { x, y: y + lineHeight }, address),
    svg("text", { x, y: y + 2 * lineHeight }, amount),
  );
}

/**
 * @param {Block} block
 * @returns {string}
 */
function blockId(block) {
  return `block-${block.address.toString(16)}`;
}

// Draws one function's control-flow graph.

const BLOCK_BOX = { width: 92, height: 32, cornerRadius: 4, lineHeight: 13 };
const BLOCK_BORDER_COLOR = "#98a2b3";
const EDGE_COLOR = "#475467";
const LOOP_EDGE_COLOR = "#2563eb";
/**
 * An edge's stroke has the least width, and a share of the extra by how hot it
 * is.
 */
const EDGE_WIDTH = { least: 0.6, extra: 3 };
/** How far an edge's control points lie below its start and above its end. */
const EDGE_BEND = 20;
const LOOP_EDGE_SWING = BLOCK_BOX.width * 1.2;
const LONG_EDGE_SWING = -BLOCK_BOX.width * 1.1;

/**
 * @param {PageData} data
 * @param {Code} code
 * @param {(address: string) => void} onSelect Gets the address of a block that
 *   is clicked.
 * @returns {Element[]} A caption and the drawing.
 */
function drawGraph(data, code, onSelect) {
  const { nodes, width, height } = layOutGraph(code);
  const peak = Math.max(...nodes.map((node) => node.executions));

  const drawing = svg("svg", { width, height }, drawArrowhead());
  for (const node of nodes) {
    for (const edge of node.edges) {
      drawing.append(drawEdge(data, node, edge, peak));
    }
  }
  // The boxes come last, so that they cover the edges.
  drawing.append(...nodes.map((node) => drawBlock(data, node, peak, onSelect)));

  const caption =
    `The ${nodes.length} hottest of ${formatCount(code.blocks.length)} blocks. ` +
    "Blue edges close loops; click a block for its code.";
  return [note(caption), drawing];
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
  const triangle = svg("path", { d: "M0,0 L8,4 L0,8z", fill: EDGE_COLOR });
  return svg("marker", attributes, triangle);
}

/**
 * @param {PageData} data
 * @param {GraphNode} from
 * @param {GraphEdge} edge
 * @param {number} peak The executions of the hottest block.
 * @returns {Element}
 */
function drawEdge(data, from, edge, peak) {
  const heat = Math.min(1, edge.executions / peak);
  const attributes = {
    d: edgeCurve(from, edge),
    fill: "none",
    "marker-end": "url(#arrow)",
    stroke: edge.closesLoop ? LOOP_EDGE_COLOR : EDGE_COLOR,
    "stroke-width": EDGE_WIDTH.least + EDGE_WIDTH.extra * heat,
    opacity: 0.7,
  };
  const tooltip = svg("title", {}, countLabel(data, edge.executions));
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
 * @param {PageData} data
 * @param {GraphNode} node
 * @param {number} peak The executions of the hottest block.
 * @param {(address: string) => void} onSelect
 * @returns {Element}
 */
function drawBlock(data, { x, y, first, executions }, peak, onSelect) {
  const { width, height, cornerRadius, lineHeight } = BLOCK_BOX;
  const box = svg("rect", {
    x: x - width / 2,
    y,
    width,
    height,
    rx: cornerRadius,
    fill: heatColor(executions / peak),
    stroke: BLOCK_BORDER_COLOR,
  });
  return svg(
    "g",
    { click: () => onSelect(first) },
    box,
    svg("text", { x, y: y + lineHeight }, first),
    svg("text", { x, y: y + 2 * lineHeight }, countLabel(data, executions)),
  );
}

/**
 * @param {PageData} data
 * @param {number} executions
 * @returns {string} Empty for plain samples, which tell no counts.
 */
function countLabel(data, executions) {
  return data.sampling ? "" : formatCount(executions);
}

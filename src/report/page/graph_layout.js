// Places some blocks of a control-flow graph in rows.

/**
 * @typedef {object} GraphNode
 * @property {Block} block
 * @property {GraphEdge[]} edges The edges that leave it.
 * @property {number} row
 * @property {number[]} predecessorXs Where its predecessors have been placed so
 *   far.
 * @property {number} x The middle of its box.
 * @property {number} y The top of its box.
 */

/**
 * @typedef {object} GraphEdge
 * @property {GraphNode} to
 * @property {Count} executions
 * @property {boolean} closesLoop
 */

/**
 * @typedef {object} GraphLayout
 * @property {GraphNode[]} nodes In the order of the code.
 * @property {number} width
 * @property {number} height
 */

const COLUMN_SPACING = 108;
const ROW_SPACING = 62;
const TOP_MARGIN = 16;
/** The room on each side for edges that swing out. */
const SIDE_MARGIN = 80;

/**
 * @param {Block[]} blocks
 * @param {Set<Block>} drawn
 * @returns {GraphLayout}
 */
function layOutGraph(blocks, drawn) {
  const nodes = connectedNodes(blocks, drawn);
  const rows = assignRows(nodes);
  const columnCount = Math.max(1, ...rows.map((row) => row.length));
  const width = columnCount * COLUMN_SPACING + 2 * SIDE_MARGIN;
  for (const row of rows) {
    placeRow(row, width / 2);
  }
  return { nodes, width, height: rows.length * ROW_SPACING + TOP_MARGIN };
}

/**
 * The drawn blocks, with the edges between them.
 * @param {Block[]} blocks
 * @param {Set<Block>} drawn
 * @returns {GraphNode[]} In the order of the code.
 */
function connectedNodes(blocks, drawn) {
  const nodes = new Map();
  for (const block of blocks.filter((block) => drawn.has(block))) {
    nodes.set(block, {
      block,
      edges: [],
      row: 0,
      predecessorXs: [],
      x: 0,
      y: 0,
    });
  }
  for (const [block, node] of nodes) {
    for (const { to, executions } of block.edges) {
      const target = nodes.get(blocks[to]);
      if (target) {
        node.edges.push({ to: target, executions, closesLoop: false });
      }
    }
  }
  return [...nodes.values()];
}

/**
 * A block's row is its longest path from a root, leaving out the edges that
 * close a loop.
 * @param {GraphNode[]} nodes
 * @returns {GraphNode[][]} The nodes of each row.
 */
function assignRows(nodes) {
  for (const node of searchDepthFirst(nodes)) {
    for (const edge of node.edges) {
      if (!edge.closesLoop) {
        edge.to.row = Math.max(edge.to.row, node.row + 1);
      }
    }
  }

  /** @type {GraphNode[][]} */
  const rows = [];
  for (const node of nodes) {
    rows[node.row] ??= [];
    rows[node.row].push(node);
  }
  return rows;
}

/**
 * Marks the edges that close a loop.
 * @param {GraphNode[]} nodes
 * @returns {GraphNode[]} The nodes in reverse postorder.
 */
function searchDepthFirst(nodes) {
  const visited = new Set();
  const onPath = new Set();
  /** @type {GraphNode[]} */
  const postorder = [];

  /** @param {GraphNode} node */
  function visit(node) {
    if (visited.has(node)) {
      return;
    }
    visited.add(node);
    onPath.add(node);
    for (const edge of node.edges) {
      edge.closesLoop = onPath.has(edge.to);
      visit(edge.to);
    }
    onPath.delete(node);
    postorder.push(node);
  }

  for (const node of nodes) {
    visit(node);
  }
  return postorder.reverse();
}

/**
 * Centres a row, with each block near its predecessors so that few edges cross.
 * @param {GraphNode[]} row
 * @param {number} centerX
 */
function placeRow(row, centerX) {
  row.sort((left, right) => meanPredecessorX(left) - meanPredecessorX(right));

  const middleColumn = (row.length - 1) / 2;
  for (const [column, node] of row.entries()) {
    node.x = centerX + (column - middleColumn) * COLUMN_SPACING;
    node.y = node.row * ROW_SPACING + TOP_MARGIN;
    for (const edge of node.edges) {
      edge.to.predecessorXs.push(node.x);
    }
  }
}

/**
 * @param {GraphNode} node
 * @returns {number} 0 if no predecessor has been placed.
 */
function meanPredecessorX({ predecessorXs }) {
  if (predecessorXs.length === 0) {
    return 0;
  }
  return predecessorXs.reduce((sum, x) => sum + x, 0) / predecessorXs.length;
}

// Chooses the blocks of a control-flow graph to draw, and places them in rows.

/**
 * @typedef {object} GraphNode A block that ran.
 * @property {string} first The address of its first instruction.
 * @property {string} last The address of its last instruction.
 * @property {number} executions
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
 * @property {number} executions
 * @property {boolean} closesLoop
 */

/**
 * @typedef {object} GraphLayout
 * @property {GraphNode[]} nodes In the order of the code.
 * @property {number} width
 * @property {number} height
 */

const MAX_DRAWN_BLOCKS = 150;
const COLUMN_SPACING = 108;
const ROW_SPACING = 62;
const TOP_MARGIN = 16;
/** The room on each side for edges that swing out. */
const SIDE_MARGIN = 80;

/**
 * @param {Code} code
 * @returns {GraphLayout}
 */
function layOutGraph(code) {
  const nodes = hottestNodes(code);
  connectNodes(nodes, code);

  const rows = assignRows(nodes);
  const columnCount = Math.max(1, ...rows.map((row) => row.length));
  const width = columnCount * COLUMN_SPACING + 2 * SIDE_MARGIN;
  for (const row of rows) {
    placeRow(row, width / 2);
  }
  return { nodes, width, height: rows.length * ROW_SPACING + TOP_MARGIN };
}

/**
 * @param {Code} code
 * @returns {GraphNode[]} In the order of the code.
 */
function hottestNodes(code) {
  const executionsByAddress = new Map();
  for (const { address, executions } of code.instructions) {
    executionsByAddress.set(address, executions);
  }

  /** @type {GraphNode[]} */
  const nodes = [];
  for (const { first, last } of code.blocks) {
    const executions = executionsByAddress.get(first);
    if (isPositive(executions)) {
      nodes.push({
        first,
        last,
        executions,
        edges: [],
        row: 0,
        predecessorXs: [],
        x: 0,
        y: 0,
      });
    }
  }

  const ranked = [...nodes].sort(
    (left, right) => right.executions - left.executions,
  );
  const hottest = new Set(ranked.slice(0, MAX_DRAWN_BLOCKS));
  return nodes.filter((node) => hottest.has(node));
}

/**
 * Adds the edges whose ends are both drawn.
 * @param {GraphNode[]} nodes
 * @param {Code} code
 */
function connectNodes(nodes, code) {
  const byFirst = new Map(nodes.map((node) => [node.first, node]));
  const byLast = new Map(nodes.map((node) => [node.last, node]));
  for (const edge of code.edges) {
    const from = byLast.get(edge.from);
    const to = byFirst.get(edge.to);
    if (from && to) {
      from.edges.push({ to, executions: edge.executions, closesLoop: false });
    }
  }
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

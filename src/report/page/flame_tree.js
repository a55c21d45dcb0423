// The call paths as a tree that is unfolded only where it is drawn, from the
// roots down or from the costly code up.

/**
 * @typedef {object} Frame A function on one path.
 * @property {number} name A position among the names of its graph.
 * @property {RunFunction | null} owner The function whose code it is.
 * @property {boolean} isInlined
 * @property {Frame | null} parent
 * @property {Frame[]} children
 * @property {number} selfCost 0 outside the chosen binary.
 * @property {number} cost With its children.
 * @property {number} growth Of its self cost, in a change.
 */

/**
 * @typedef {object} FlameBox
 * @property {Frame | null} frame Null for the whole run.
 * @property {number} cost
 * @property {number} selfCost
 * @property {number} growth
 * @property {() => FlameBox[]} children The costliest first.
 */

/**
 * @param {any[][]} rows As `PageFrame` of `../data/paths.rs`, and then a growth.
 * @param {boolean} isFiltered Whether the choice of a binary applies.
 * @returns {Frame[]} A parent comes before its children.
 */
function readFrames(rows, isFiltered) {
  const frames = [];
  const path = [];
  for (const [depth, name, cost, number, isInlined, growth = 0] of rows) {
    const owner = data.functions[number] ?? null;
    const passes = passesFilter({ binary: owner?.binary ?? null });
    const selfCost = passes || !isFiltered ? cost : 0;
    const parent = path[depth - 1] ?? null;
    const frame = {
      name,
      owner,
      isInlined,
      parent,
      children: [],
      selfCost,
      cost: selfCost,
      growth,
    };
    parent?.children.push(frame);
    path[depth] = frame;
    frames.push(frame);
  }
  for (const frame of frames.toReversed()) {
    if (frame.parent) {
      frame.parent.cost += frame.cost;
    }
  }
  return frames;
}

/**
 * @param {Frame[]} frames
 * @param {boolean} isInverted
 * @returns {FlameBox}
 */
function wholeRunBox(frames, isInverted) {
  const roots = frames.filter((frame) => frame.parent == null);
  const spent = frames
    .filter((frame) => frame.selfCost > 0)
    .map((frame) => ({ frame, spender: frame }));
  return {
    frame: null,
    cost: sumOf(roots, (root) => root.cost),
    selfCost: 0,
    growth: 0,
    children: () =>
      isInverted ? callerBoxes(spent, true) : calleeBoxes(roots),
  };
}

/**
 * @param {Frame[]} frames
 * @returns {FlameBox[]}
 */
function calleeBoxes(frames) {
  return ranked(frames, ({ cost }) => cost).map((frame) => ({
    frame,
    cost: frame.cost,
    selfCost: frame.selfCost,
    growth: frame.growth,
    children: () => calleeBoxes(frame.children),
  }));
}

/**
 * @param {{frame: Frame, spender: Frame}[]} arrivals How far up the self cost of
 *   each spender has come.
 * @param {boolean} isSpentHere
 * @returns {FlameBox[]}
 */
function callerBoxes(arrivals, isSpentHere) {
  const boxes = [];
  for (const members of Map.groupBy(
    arrivals,
    ({ frame }) => frame.name,
  ).values()) {
    const cost = sumOf(members, ({ spender }) => spender.selfCost);
    const further = () =>
      members
        .filter(({ frame }) => frame.parent)
        .map(({ frame, spender }) => ({ frame: frame.parent, spender }));
    boxes.push({
      frame: members[0].frame,
      cost,
      selfCost: isSpentHere ? cost : 0,
      growth: sumOf(members, ({ spender }) => spender.growth),
      children: () => callerBoxes(further(), false),
    });
  }
  return ranked(boxes, ({ cost }) => cost);
}

/**
 * @param {Frame[]} frames
 * @param {(frame: Frame) => boolean} matches
 * @returns {number} The cost of the paths through a match, each counted once.
 */
function matchedCost(frames, matches) {
  const covered = new Set();
  let cost = 0;
  for (const frame of frames) {
    if (covered.has(frame.parent) || matches(frame)) {
      covered.add(frame);
      cost += frame.selfCost;
    }
  }
  return cost;
}

// The call paths as a tree that is unfolded only where it is drawn, from the
// roots down or from the costly code up.

/**
 * @typedef {object} Frame A function on one path.
 * @property {number} name A position among the names of its graph.
 * @property {RunFunction | null} owner The function whose code it is.
 * @property {boolean} isInlined
 * @property {Frame | null} parent
 * @property {Frame[]} children
 * @property {number} selfCost Or its wait. Only what passes the filters.
 * @property {number} cost With its children.
 * @property {SourceLine} [line] Where it spends the most itself.
 * @property {SourceLine} [callingLine] A line of its parent.
 * @property {Amounts} [change] In its self cost.
 */

/**
 * @typedef {object} Member One of the frames of a name that make up a box.
 * @property {Frame} frame
 * @property {number} cost Its part of the box.
 * @property {Frame} spender The frame whose self cost gives the box its colour.
 * @property {Frame | null} [callee] Going up, the frame that it was reached from.
 */

/**
 * @typedef {object} FlameBox
 * @property {Member[]} members The costliest first. None for the whole run.
 * @property {Frame | null} frame That of the first.
 * @property {string} step What the URL calls it among its siblings.
 * @property {number} cost
 * @property {number} selfCost
 * @property {() => FlameBox[]} children The costliest first.
 */

/**
 * Gives each frame its children, and its cost with theirs.
 * @param {Frame[]} frames A parent comes before its children.
 * @returns {Frame[]}
 */
function linkFrames(frames) {
  for (const frame of frames) {
    frame.children = [];
    frame.cost = frame.selfCost;
    frame.parent?.children.push(frame);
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
  // A frame that has no width on this side of a change still counts for colour.
  const spenders = () =>
    frames
      .filter((frame) => frame.selfCost > 0 || frame.change)
      .map((frame) => ({
        frame,
        cost: frame.selfCost,
        spender: frame,
        callee: null,
      }));
  return {
    members: [],
    frame: null,
    step: "",
    cost: sumOf(roots, (root) => root.cost),
    selfCost: 0,
    children: () => (isInverted ? callerBoxes(spenders()) : calleeBoxes(roots)),
  };
}

/**
 * @param {Frame[]} frames
 * @returns {FlameBox[]}
 */
function calleeBoxes(frames) {
  // A function can be both called and inlined by one caller.
  const stepOf = ({ frame }) => `${frame.name}${frame.isInlined ? "i" : ""}`;
  const all = frames.map((frame) => ({
    frame,
    cost: frame.cost,
    spender: frame,
  }));
  return boxesOf(all, stepOf, (members) =>
    calleeBoxes(members.flatMap(({ frame }) => frame.children)),
  );
}

/**
 * @param {Member[]} arrivals How far up the self cost of each spender has come.
 * @returns {FlameBox[]}
 */
function callerBoxes(arrivals) {
  const stepOf = ({ frame }) => String(frame.name);
  const goUp = (member) => ({
    ...member,
    frame: member.frame.parent,
    callee: member.frame,
  });
  return boxesOf(arrivals, stepOf, (members) =>
    callerBoxes(members.filter(({ frame }) => frame.parent).map(goUp)),
  );
}

/**
 * @param {Member[]} all
 * @param {(member: Member) => string} stepOf
 * @param {(members: Member[]) => FlameBox[]} childrenOf
 * @returns {FlameBox[]} One for each step.
 */
function boxesOf(all, stepOf, childrenOf) {
  const boxes = [];
  const costliestFirst = ranked(all, ({ cost }) => cost);
  for (const [step, members] of Map.groupBy(costliestFirst, stepOf)) {
    const spenders = members.filter(({ frame, spender }) => frame === spender);
    boxes.push({
      members,
      frame: members[0].frame,
      step,
      cost: sumOf(members, ({ cost }) => cost),
      selfCost: sumOf(spenders, ({ frame }) => frame.selfCost),
      children: () => childrenOf(members),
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

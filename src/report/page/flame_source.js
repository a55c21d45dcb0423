// Where a box of the flame graph leads: to the functions that hold its code, and
// to its source.

/** Further functions of a box are only counted. */
const LISTED_HOSTS = 4;

/** @typedef {{frame: Frame, line: SourceLine | undefined, cost: number}} Passage */

/**
 * @param {Member[]} members
 * @param {string} name
 * @param {(cost: number) => string} describe
 * @returns {Child[]} Its name, and each function that it is or is inlined in.
 */
function linkHosts(members, name, describe) {
  const seen = members.filter(({ cost }) => cost > 0);
  const byHost = Map.groupBy(seen, ({ frame }) => frame.owner);
  const hosts = [...byHost].map(([owner, ofHost]) => ({
    owner,
    isInlined: ofHost.every(({ frame }) => frame.isInlined),
    cost: sumOf(ofHost, ({ cost }) => cost),
  }));
  if (hosts.length <= 1 && !hosts[0]?.isInlined) {
    return [functionLink(hosts[0]?.owner ?? name)];
  }

  const listed = ranked(hosts, ({ cost }) => cost).slice(0, LISTED_HOSTS);
  const links = listed.flatMap(({ owner, isInlined, cost }) => [
    isInlined ? ", inlined in " : ", as ",
    functionLink(owner ?? "other code"),
    owner && !isInlined ? ` of ${binaryName(owner.binary)}` : null,
    hosts.length > 1 ? ` for ${describe(cost)}` : null,
  ]);
  const others = hosts.length - listed.length;
  return [name, ...links, others > 0 ? `, and in ${others} more` : null];
}

/**
 * @param {Member[]} members
 * @returns {Child[]} The line through which the most of a box passes and, if that
 *   is a library's, the user's line that leads there.
 */
function linkSource(members) {
  const passages = members.flatMap(passagesOf);
  const line = costliestLine(passages, (passage) => passage.line);
  const own = isOwnLine(line) ? undefined : costliestLine(passages, ownLineOf);
  return [
    ...(line ? [" · at ", lineLink(line.path, line.line)] : []),
    ...(own ? [" · under your line ", lineLink(own.path, own.line)] : []),
  ];
}

/**
 * @param {Member} member
 * @returns {Passage[]}
 */
function passagesOf({ frame, cost, callee }) {
  if (callee !== undefined) {
    return [{ frame, line: callee ? callee.callingLine : frame.line, cost }];
  }
  const calls = frame.children.map((child) => ({
    frame,
    line: child.callingLine,
    cost: child.cost,
  }));
  return [{ frame, line: frame.line, cost: frame.selfCost }, ...calls];
}

/**
 * @param {Passage[]} passages
 * @param {(passage: Passage) => SourceLine | undefined} lineOf
 * @returns {SourceLine | undefined}
 */
function costliestLine(passages, lineOf) {
  /** @type {Tally<SourceLine>} */
  const costs = new Tally();
  for (const passage of passages) {
    const line = lineOf(passage);
    costs.add(line?.line == null ? null : line, passage.cost);
  }
  return ranked(costs, ([, cost]) => cost)[0]?.[0];
}

/** @param {SourceLine | undefined} line */
function isOwnLine(line) {
  return line?.line != null && data.sources.get(line.path)?.isOwn === true;
}

/**
 * @param {Passage} passage
 * @returns {SourceLine | undefined} The innermost above it.
 */
function ownLineOf(passage) {
  /** @type {Frame | null} */
  let frame = passage.frame;
  while (frame && !isOwnLine(frame.callingLine)) {
    frame = frame.parent;
  }
  return frame?.callingLine;
}

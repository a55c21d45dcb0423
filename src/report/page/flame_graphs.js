// Which paths the flame graph shows: the costs or the waits of the run, or a change.

/**
 * @typedef {object} FlameGraph
 * @property {Frame[]} frames A parent comes before its children.
 * @property {NameForms[]} names
 * @property {(box: FlameBox) => string} colorOf
 * @property {(cost: number) => string} describe
 * @property {(box: FlameBox) => string | null} remarkOn
 * @property {(box: FlameBox) => Member[]} withLines Members that tell its source.
 * @property {Element | null} control Chooses among its kind.
 * @property {Children} notes
 * @property {Children} legend
 */

/** @returns {boolean} A change has no waits, so those are the new run's. */
function showsChangedPaths() {
  return data.change?.frames.length > 0 && chosenSpending() === COST;
}

/**
 * @param {object} paths `PagePaths` of `../data/paths.rs`.
 * @returns {FlameGraph}
 */
function graphOfRun(paths) {
  const spending = chosenSpending();
  const sums = part.sums?.frames[spending.kind];
  const chosen = chosenBinary();
  const frames = readFrames(paths, (number, binary, whole) => {
    const passes = chosen == null || chosen === binary;
    return passes ? (sums?.of(number) ?? whole[spending.kind]) : 0;
  });
  return {
    frames,
    names: paths.names,
    colorOf: (box) => spentColor(box.selfCost, spending),
    describe: (cost) =>
      `${spending.heading()} ${spending.format(cost)} (${formatPercent(cost, spending.whole()) || "0.0%"})`,
    remarkOn: () => null,
    withLines: (box) => box.members,
    control: null,
    notes:
      chosen == null
        ? null
        : note(`Widths are what is spent in ${binaryName(chosen)} itself.`),
    legend: [
      legend(spending),
      spending === WAIT ? noteOnWaits() : null,
      noteOfSmallPaths(paths),
      ...(spending === COST ? caveatsOfRun(data.profile.pathCaveats) : []),
    ],
  };
}

/**
 * @param {object} paths
 * @param {(number: number, binary: number | null, whole: object) => number} selfCostOf
 * @returns {Frame[]}
 */
function readFrames(paths, selfCostOf) {
  const frames = [];
  for (const [number, row] of paths.frames.entries()) {
    const [back, name, isInlined, owner, binary, cost, wait, line, call] = row;
    frames.push({
      name,
      owner: data.functions[owner] ?? null,
      isInlined,
      parent: back === 0 ? null : frames[number - back],
      selfCost: selfCostOf(number, binary, { cost, wait }),
      line: data.lines[line],
      callingLine: data.lines[call],
    });
  }
  return linkFrames(frames);
}

/**
 * Widths are those of one side, so that what is gone can be seen too.
 * @param {object} paths Those of the new run.
 * @returns {FlameGraph}
 */
function graphOfChange(paths) {
  const isOld = route.query.get("side") === "old";
  const path = [];
  const frames = data.change.frames.map((row) => {
    const [depth, name, old, now, noise, owner] = row;
    path[depth] = {
      name,
      owner: data.functions[owner] ?? null,
      isInlined: false,
      parent: path[depth - 1] ?? null,
      selfCost: isOld ? old : now,
      change: old > 0 || now > 0 ? { old, new: now, noise } : undefined,
    };
    return path[depth];
  });
  const changeOf = ({ members }) =>
    sumAmounts(members.flatMap(({ spender }) => spender.change ?? []));
  return {
    frames: linkFrames(frames),
    names: data.change.names,
    colorOf: (box) => growthColor(changeOf(box)),
    describe: (cost) => `${costHeading()} ${formatAmount(cost)}`,
    remarkOn: (box) => {
      const change = changeOf(box);
      return change.isChange ? `self ${describeAmounts(change)}` : null;
    },
    withLines: ({ frame }) => membersOfFunction(paths, frame.owner),
    control: switchLinks("side", [
      [null, "Now"],
      ["old", "Before"],
    ]),
    notes: notesOnChange(),
    legend: [changeLegend(), ...caveatsOfRun(data.profile.pathCaveats)],
  };
}

/**
 * The paths of a change have no lines, so a box gets those of its function.
 * @param {object} paths
 * @param {RunFunction | null} owner
 * @returns {Member[]}
 */
function membersOfFunction(paths, owner) {
  return readFrames(paths, (_number, _binary, { cost }) => cost)
    .filter((frame) => owner && frame.owner === owner && !frame.isInlined)
    .map((frame) => ({ frame, cost: frame.cost, spender: frame }));
}

/**
 * @param {{leastShare: number}} paths
 * @returns {Element | null}
 */
function noteOfSmallPaths({ leastShare }) {
  if (leastShare === 0) {
    return null;
  }
  const sentence = `Paths under ${Number((100 * leastShare).toPrecision(1))}% of the whole run were summed to fit --max-size.`;
  return missing(sentence, `tree ${partArguments()} --min-share 0`);
}

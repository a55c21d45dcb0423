// How the run divides among binaries and threads, where in each binary the cost
// lies, and the counters.

const MAP_COLUMNS = 128;
const MAP_ROWS = 4;
const MAP_CELL_SIZE = 10;

/** @returns {View} */
function binariesView() {
  const maps = data.binaries.map((_, binary) =>
    passesFilter({ binary }) ? drawMap(binary) : null,
  );
  return {
    title: "Binaries",
    content: [
      drawPlaces(),
      section(
        "Address space",
        note("A cell has the colour of its costliest function."),
        maps,
        legend(),
      ),
      data.threads.length > 1 ? section("Threads", drawThreads()) : null,
      section("Counters", drawCounters()),
    ],
  };
}

/** @returns {Element} */
function drawPlaces() {
  const places = data.binaries.map(({ path, cost }, binary) => ({
    binary,
    cost,
    label: html("a", { href: urlOf("functions", { in: binary }) }, path),
  }));
  for (const { name, cost } of data.elsewhere) {
    places.push({ binary: null, cost, label: `${name} (not analysed)` });
  }
  const chosen = places.filter(passesFilter).filter(isSeenInPart);
  const rows = ranked(chosen, ({ cost }) => cost).map(({ cost, label }) => [
    formatCost(cost),
    shareBadge(cost),
    label,
  ]);
  return drawTable(
    [numberColumn(costHeading()), numberColumn("share"), textColumn("binary")],
    rows,
  );
}

/**
 * @param {number} binary
 * @returns {Element | null}
 */
function drawMap(binary) {
  const { path, cost, extent } = data.binaries[binary];
  if (extent == null) {
    return null;
  }
  const [start, end] = extent.map(parseAddress);
  const cellBytes = (end - start) / BigInt(MAP_COLUMNS * MAP_ROWS) + 1n;
  const costliest = new Map();
  for (const part of data.partsByBinary[binary]) {
    const last = Number((part.end - 1n - start) / cellBytes);
    for (
      let cell = Number((part.start - start) / cellBytes);
      cell <= last;
      cell++
    ) {
      if (part.owner.selfCost > (costliest.get(cell)?.selfCost ?? 0)) {
        costliest.set(cell, part.owner);
      }
    }
  }

  const viewBox = `0 0 ${MAP_COLUMNS * MAP_CELL_SIZE} ${MAP_ROWS * MAP_CELL_SIZE}`;
  const cells = [...costliest].map(([cell, owner]) => drawMapCell(cell, owner));
  const caption = joinFacts([
    fileName(path),
    `${formatCost(cost)} (${formatShare(cost)})`,
    `a cell is ${formatCount(cellBytes)} bytes`,
  ]);
  return html(
    "figure",
    {},
    html("figcaption", {}, caption),
    svg("svg", { viewBox }, cells),
  );
}

/**
 * The list of functions has the same links, so the keyboard passes these over.
 * @param {number} cell
 * @param {RunFunction} owner
 * @returns {Element}
 */
function drawMapCell(cell, owner) {
  const box = svg("rect", {
    x: (cell % MAP_COLUMNS) * MAP_CELL_SIZE,
    y: Math.floor(cell / MAP_COLUMNS) * MAP_CELL_SIZE,
    width: MAP_CELL_SIZE - 1,
    height: MAP_CELL_SIZE - 1,
    style: `fill: ${spentColor(owner.selfCost)}`,
  });
  const tooltip = svg(
    "title",
    {},
    `${formatShare(owner.selfCost)} ${owner.short}`,
  );
  return svg("a", { href: functionUrl(owner), tabindex: -1 }, tooltip, box);
}

/** @returns {Children} */
function drawThreads() {
  const columns = [
    costHeading(),
    "share",
    "samples",
    ...(hasWaits() ? ["waiting or idle"] : []),
    "process",
    "thread",
  ].map(numberColumn);
  const canBeChosen = new Set(threadIds());
  const threads = ranked(threadsOfPart(), (one) => one.cost ?? one.samples);
  const table = pagedTable([...columns, textColumn("name")], threads, (one) => {
    const name = one.name ?? "[no name]";
    const href = urlOf("flame", { thread: one.tid });
    return [
      formatCost(one.cost),
      shareBadge(one.cost),
      formatCount(one.samples),
      ...(hasWaits() ? [formatTime(one.wait)] : []),
      String(one.pid),
      String(one.tid),
      canBeChosen.has(one.tid) ? html("a", { href }, name) : name,
    ];
  });
  if (samples) {
    return table;
  }
  return [
    allBinariesNote("The threads' figures"),
    ...table,
    missing("For the views of one thread:", "analyze -p PROFILE --tid THREAD"),
  ];
}

/** @returns {Element} */
function drawCounters() {
  if (isPartChosen()) {
    return filterNote(
      "How often code ran is not known for the chosen time or thread.",
    );
  }
  if (!data.profile.exists || !data.profile.countsExecutions) {
    return note("The profile does not tell how often code ran.");
  }
  const kinds = [
    [countHeading("as it is"), (binary) => binary.counters],
    ["after promotion", (binary) => binary.afterPromotion],
    [
      "after layout",
      (binary) => (data.profile.hasPlainSamples ? null : binary.layout?.after),
    ],
  ].filter(([, countersOf]) => data.binaries.every(countersOf));

  const rows = Object.keys(data.binaries[0].counters).map((counter) => [
    ...kinds.map(([, countersOf]) =>
      formatCount(totalOf((binary) => countersOf(binary)[counter])),
    ),
    labelAsWords(counter),
  ]);
  return drawTable(
    [...kinds.map(([heading]) => numberColumn(heading)), textColumn("counter")],
    rows,
  );
}

/**
 * @param {(binary: object) => Count} amountOf
 * @returns {Count} The sum over the chosen binaries, unless a part is unknown.
 */
function totalOf(amountOf) {
  return knownSum(chosenBinaries(), amountOf);
}

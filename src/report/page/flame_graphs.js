// Which paths the flame graph shows: those of the run, of a thread, or of a change.

/**
 * @typedef {object} FlameGraph
 * @property {any[][]} rows For `readFrames`.
 * @property {[string, string][]} names Each whole, and short.
 * @property {boolean} isFiltered Whether the choice of a binary applies.
 * @property {(box: FlameBox) => string} colorOf
 * @property {(cost: number) => string} describe
 * @property {Element | null} control Chooses among its kind.
 * @property {Children} notes
 */

/** @returns {FlameGraph} */
function chosenFlameGraph() {
  return data.change?.frames.length > 0 ? graphOfChange() : graphOfRun();
}

/** @returns {FlameGraph} */
function graphOfRun() {
  const { frames, byThread, names } = data.paths;
  const thread = route.query.get("thread");
  return {
    rows: Object.hasOwn(byThread, thread) ? byThread[thread] : frames,
    names,
    isFiltered: true,
    colorOf: (box) => costColor(box.selfCost),
    describe: (cost) =>
      `${costHeading()} ${formatCost(cost)} (${formatShare(cost)})`,
    control: threadChoice(),
    notes: [legend(), noteOfSmallPaths()],
  };
}

/** @returns {FlameGraph} Widths are those of one side, so that what is gone can be seen too. */
function graphOfChange() {
  const isOld = route.query.get("side") === "old";
  const rows = data.change.frames.map(([depth, name, old, now, number]) => [
    depth,
    name,
    isOld ? old : now,
    number,
    false,
    now - old,
  ]);
  return {
    rows,
    names: data.change.names,
    isFiltered: false,
    colorOf: (box) => growthColor(box.growth),
    describe: (cost) => `${costHeading()} ${formatAmount(cost)}`,
    control: switchLinks("side", [
      [null, "Now"],
      ["old", "Before"],
    ]),
    notes: changeLegend(),
  };
}

/**
 * @param {{pid: number, tid: number}} thread
 * @returns {string | null} What the URL calls it, if it has paths of its own.
 */
function threadKey({ pid, tid }) {
  const key = `${pid}-${tid}`;
  return data.paths?.byThread[key] && !data.change ? key : null;
}

/** @returns {Element | null} */
function threadChoice() {
  const threads = ranked(data.threads.filter(threadKey), ({ cost }) => cost);
  if (threads.length === 0) {
    return null;
  }
  const options = threads.map((thread) => {
    const value = threadKey(thread);
    const selected = value === route.query.get("thread") ? "" : null;
    return html(
      "option",
      { value, selected },
      `${formatShare(thread.cost)} ${thread.name ?? ""} ${thread.tid}`,
    );
  });
  const change = (event) =>
    location.assign(urlWith({ thread: event.target.value, zoom: null }));
  return html(
    "select",
    { id: "thread", "aria-label": "Thread", change },
    html("option", { value: "" }, "All threads"),
    options,
  );
}

/** @returns {Element | null} */
function noteOfSmallPaths() {
  const { leastShare } = data.paths;
  if (leastShare === 0) {
    return null;
  }
  const sentence = `Paths under ${Number((100 * leastShare).toPrecision(1))}% were summed to fit --max-size.`;
  return missing(sentence, `tree ${data.folder} --min-share 0`);
}

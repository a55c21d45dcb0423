// The choice of a binary and of a thread, the bar that shows every filter that
// is set, and what a view says where a filter cannot hold.

/** @param {string} id */
function selectById(id) {
  return /** @type {HTMLSelectElement} */ (byId(id));
}

/** @param {number} binary */
function binaryName(binary) {
  return fileName(data.binaries[binary].path);
}

/** @type {Map<number, RunThread> | undefined} */
let threadsById;

/** @param {number} tid */
function threadName(tid) {
  threadsById ??= new Map(data.threads.map((thread) => [thread.tid, thread]));
  return `${threadsById.get(tid)?.name ?? "thread"} ${tid}`;
}

/** @type {number[] | undefined} */
let busiestThreads;

/** @returns {number[]} The threads that can be chosen, by cost and then by wait. */
function threadIds() {
  if (samples && !busiestThreads) {
    const costs = new Tally();
    const waits = new Tally();
    const tids = new Set(samples.cells.threads.map(([[, tid]]) => tid));
    // It stands for the cost that is known only for the run as a whole.
    tids.delete(0);
    forEachCell(samples, ({ tid, cost, wait }, { isIdle }) => {
      costs.add(tid, cost);
      waits.add(tid, isIdle ? 0 : wait);
    });
    const byWait = ranked(tids, (tid) => waits.of(tid));
    busiestThreads = ranked(byWait, (tid) => costs.of(tid));
  }
  return busiestThreads ?? [];
}

/**
 * @param {number} slice
 * @returns {number} When it starts.
 */
function secondsAt(slice) {
  return (slice * (samples?.slices?.width ?? 0)) / 1e9;
}

/**
 * @param {SliceRange} range
 * @returns {string} As `--time` takes it.
 */
function timeArgument({ first, end }) {
  return `${secondsAt(first)},${secondsAt(end)}`;
}

/** @param {SliceRange} range */
function describeRange({ first, end }) {
  return `${secondsAt(first)} s to ${secondsAt(end)} s`;
}

/** @returns {string} The folder, and the flags that choose the same part of it. */
function partArguments() {
  const time = part.range && `--time ${timeArgument(part.range)}`;
  const thread = part.thread == null ? null : `--tid ${part.thread}`;
  return [data.folder, time, thread].filter(Boolean).join(" ");
}

function setUpFilters() {
  const binaries = [...data.binaries.keys()];
  fillChoice("binary", "in", "All binaries", binaries, binaryName);
  fillChoice("thread", "thread", "All threads", threadIds(), threadName);
}

/**
 * @param {string} id
 * @param {string} name The part of the URL that it sets.
 * @param {string} all
 * @param {number[]} values
 * @param {(value: number) => string} labelOf
 */
function fillChoice(id, name, all, values, labelOf) {
  const choice = selectById(id);
  choice.append(html("option", { value: "" }, all));
  for (const value of values) {
    choice.append(html("option", { value }, labelOf(value)));
  }
  choice.hidden = values.length < 2;
  choice.addEventListener("change", () =>
    location.assign(urlWith({ [name]: choice.value, page: null })),
  );
}

function showFilters() {
  const binary = chosenBinary();
  selectById("binary").value = String(binary ?? "");
  selectById("thread").value = String(part.thread ?? "");

  const chips = [];
  if (part.range) {
    chips.push(filterChip("time", describeRange(part.range)));
  }
  if (part.thread != null) {
    chips.push(filterChip("thread", threadName(part.thread)));
  }
  if (binary != null) {
    chips.push(filterChip("in", binaryName(binary)));
  }
  const bar = byId("filters");
  bar.hidden = chips.length === 0;
  bar.replaceChildren("Only", ...chips);
  if (chips.length > 1) {
    const none = Object.fromEntries(FILTERS.map((name) => [name, null]));
    bar.append(stateLink({ ...none, page: null }, {}, "Clear all"));
  }
}

/**
 * @param {string} name The part of the URL that it clears.
 * @param {string} label
 */
function filterChip(name, label) {
  const attributes = {
    id: `clear-${name}`,
    class: "chip",
    title: "Clear this filter",
    "aria-label": `Clear the filter ${label}`,
  };
  return stateLink({ [name]: null, page: null }, attributes, label);
}

/** @param {...Children} children */
function filterNote(...children) {
  return html("p", { class: "unfiltered" }, ...children);
}

/**
 * @param {string} figures In the plural.
 * @returns {Element | null} Null unless a thread or a time is chosen.
 */
function wholeRunNote(figures) {
  return isPartChosen()
    ? filterNote(
        `${figures} are of the whole run, whatever time or thread is chosen.`,
      )
    : null;
}

/**
 * @param {string} figures In the plural.
 * @returns {Element | null} Null unless a binary is chosen.
 */
function allBinariesNote(figures) {
  const binary = chosenBinary();
  return binary == null
    ? null
    : filterNote(`${figures} are not limited to ${binaryName(binary)}.`);
}

/**
 * @param {string} figures In the plural.
 * @param {string} command One that estimates them.
 * @returns {Element | null} Null if they are known.
 */
function noStacksNote(figures, command) {
  if (!partLacksStacks()) {
    return null;
  }
  return filterNote(
    `${figures} are not known for the chosen time or thread, since samples lack call stacks. For an estimate: `,
    html("code", {}, `dynoscope ${command} ${partArguments()}`),
  );
}

/**
 * @param {string[]} caveats They may quote shares of the whole run.
 * @returns {Element[]}
 */
function caveatsOfRun(caveats) {
  const prefix = isPartChosen() ? "Of the whole run: " : "";
  return warnings(caveats.map((caveat) => prefix + caveat));
}

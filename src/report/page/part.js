// The part of the run that the URL chooses: a thread, a stretch of time, or
// both. Its figures are sums over the cells of `../data/samples.rs`. While it is
// chosen they stand in `data` for those of the whole run, so that no view can
// miss the choice.

/**
 * @typedef {object} Charge The figures that a spot counts for.
 * @property {number | null} place
 * @property {number | null} owner
 * @property {string | null} address
 * @property {number | null} line
 * @property {number | null} payer
 * @property {number | null} spentIn
 * @property {boolean} isOutermost
 * @property {number[]} outermostLines
 * @property {number | null} call
 * @property {boolean} isIdle
 * @property {boolean} waitsForCpu
 */

/**
 * @typedef {object} Cells
 * @property {[[number, number], number][]} threads A process id and a thread
 *   id, and the end of their cells.
 * @property {number[]} spotSteps
 * @property {(number | null)[]} slices
 * @property {number[]} samples
 * @property {number[]} costs
 * @property {number[]} waits
 */

/**
 * @typedef {object} Spots
 * @property {boolean} haveStacks
 * @property {number[]} parents
 * @property {(number | null)[]} frames
 * @property {number[]} chargeNumbers
 * @property {Charge[]} charges
 * @property {string[]} callees
 */

/** @typedef {{first: number, end: number}} SliceRange The end is not in it. */
/** @typedef {SliceRange & {width: number}} Slices The width is in nanoseconds. */

/**
 * @typedef {object} Samples
 * @property {Slices | null} slices
 * @property {boolean} isCoarsened
 * @property {boolean} countsSamples
 * @property {Cells} cells
 * @property {Spots} spots
 */

/**
 * @typedef {object} Spent
 * @property {number} samples
 * @property {number} cost
 * @property {number} wait
 */

/**
 * @typedef {Spent & {pid: number, tid: number, slice: number | null, spot: number}} Cell
 */

/**
 * Sums by key.
 * @template Key
 * @extends {Map<Key, number>}
 */
class Tally extends Map {
  /**
   * @param {Key | null} key Nothing is added for a null.
   * @param {number} amount
   */
  add(key, amount) {
    if (key != null && amount > 0) {
      this.set(key, this.of(key) + amount);
    }
  }

  /** @param {Key} key */
  of(key) {
    return this.get(key) ?? 0;
  }
}

/** @type {Samples | null} Null if no part can be chosen. */
let samples = null;

const part = {
  /** @type {number | null} A thread id. */
  thread: null,
  /** @type {SliceRange | null} */
  range: null,
  /** @type {PartSums | null} Null for the whole run. */
  sums: null,
};

/** @type {[object, object][]} Items of `data`, with the figures that they had. */
const wholeFigures = [];

async function loadSamples() {
  samples = byId("samples") ? await unpack("samples") : null;
}

/** Makes `data` that of the part in the URL. */
function readPart() {
  const before = JSON.stringify([part.thread, part.range]);
  part.thread = samples && routeNumber("thread");
  part.range = samples?.slices ? rangeOfRoute(samples.slices) : null;
  if (!samples || JSON.stringify([part.thread, part.range]) === before) {
    return;
  }
  for (const [item, figures] of wholeFigures.splice(0)) {
    Object.assign(item, figures);
  }
  const isWhole = part.thread == null && part.range == null;
  part.sums = isWhole ? null : new PartSums(samples);
  if (part.sums) {
    restateTotals(part.sums, samples);
    restateFunctions(part.sums, samples);
    restateLines(part.sums, samples);
    restateCalls(part.sums);
  }
}

function isPartChosen() {
  return part.sums != null;
}

/** Whether a part is chosen of which it is not known who called what. */
function partLacksStacks() {
  return isPartChosen() && !samples?.spots.haveStacks;
}

/**
 * As `--time` takes it, widened to whole slices.
 * @param {Slices} slices
 * @returns {SliceRange | null}
 */
function rangeOfRoute({ width, first, end }) {
  const bounds = /^([\d.]*),([\d.]*)$/.exec(route.query.get("time") ?? "");
  if (!bounds) {
    return null;
  }
  const inSlices = (/** @type {string} */ seconds) =>
    Math.round(Number(seconds) * 1e9) / width;
  const range = {
    first: bounds[1] === "" ? first : Math.floor(inSlices(bounds[1])),
    end: bounds[2] === "" ? end : Math.ceil(inSlices(bounds[2])),
  };
  return range.first < range.end ? range : null;
}

/**
 * @param {Samples} all
 * @param {(cell: Cell, charge: Charge) => void} visit
 */
function forEachCell({ cells, spots }, visit) {
  let position = 0;
  let spot = 0;
  for (const [[pid, tid], end] of cells.threads) {
    for (; position < end; position++) {
      spot += cells.spotSteps[position];
      const cell = {
        pid,
        tid,
        spot,
        slice: cells.slices[position],
        samples: cells.samples[position],
        cost: cells.costs[position],
        wait: cells.waits[position],
      };
      visit(cell, spots.charges[spots.chargeNumbers[spot]]);
    }
  }
}

/** @param {Cell} cell */
function isInPart({ tid, slice }) {
  const { thread, range } = part;
  return (
    (thread == null || tid === thread) &&
    (range == null ||
      (slice != null && range.first <= slice && slice < range.end))
  );
}

/** Each tally is by the number of a frame, a place, a function, a line or a site. */
class PartSums {
  whole = { samples: 0, cost: 0, wait: 0, waitForCpu: 0, idleWait: 0 };
  frames = { cost: new Tally(), wait: new Tally() };
  places = new Tally();
  functions = { samples: new Tally(), self: new Tally(), all: new Tally() };
  lines = { self: new Tally(), all: new Tally() };
  own = { cost: new Tally(), wait: new Tally() };
  sites = new Tally();
  /** @type {Record<"cost" | "wait", Map<number, Tally<number>>>} By line and callee. */
  callees = { cost: new Map(), wait: new Map() };
  /** @type {Map<number, Tally<string>>} By function and address. */
  instructions = new Map();

  /** @param {Samples} all */
  constructor(all) {
    const { parents, frames, charges, chargeNumbers } = all.spots;
    const inclusive = new Float64Array(parents.length);
    forEachCell(all, (cell, charge) => {
      if (isInPart(cell)) {
        inclusive[cell.spot] += cell.cost;
        this.addSpent(cell, charge, frames[cell.spot]);
      }
    });
    // A parent comes before its children.
    for (let spot = parents.length - 1; spot >= 0; spot--) {
      if (parents[spot] > 0) {
        inclusive[spot - parents[spot]] += inclusive[spot];
      }
      this.addInclusive(inclusive[spot], charges[chargeNumbers[spot]]);
    }
  }

  /**
   * @param {Spent} spent
   * @param {Charge} charge
   * @param {number | null} frame
   */
  addSpent(spent, charge, frame) {
    const { whole } = this;
    whole.samples += spent.samples;
    whole.cost += spent.cost;
    whole[charge.isIdle ? "idleWait" : "wait"] += spent.wait;
    whole.waitForCpu += charge.waitsForCpu ? spent.wait : 0;

    this.places.add(charge.place, spent.cost);
    this.functions.samples.add(charge.owner, spent.samples);
    this.functions.self.add(charge.owner, spent.cost);
    this.lines.self.add(charge.line, spent.cost);
    tallyAt(this.instructions, charge.owner)?.add(charge.address, spent.cost);
    for (const kind of /** @type {const} */ (["cost", "wait"])) {
      const amount = spent[kind];
      this.frames[kind].add(frame, amount);
      this.own[kind].add(charge.payer, amount);
      tallyAt(this.callees[kind], charge.payer)?.add(charge.spentIn, amount);
    }
  }

  /**
   * @param {number} cost
   * @param {Charge} charge
   */
  addInclusive(cost, charge) {
    this.functions.all.add(charge.isOutermost ? charge.owner : null, cost);
    this.sites.add(charge.call, cost);
    for (const line of charge.outermostLines) {
      this.lines.all.add(line, cost);
    }
  }
}

/**
 * @template Key
 * @param {Map<number, Tally<Key>>} tallies
 * @param {number | null} number
 */
function tallyAt(tallies, number) {
  if (number == null) {
    return undefined;
  }
  if (!tallies.has(number)) {
    tallies.set(number, new Tally());
  }
  return tallies.get(number);
}

/**
 * @template {object} Item
 * @param {Item} item
 * @param {Partial<Item>} figures
 */
function restate(item, figures) {
  const names = /** @type {(keyof Item)[]} */ (Object.keys(figures));
  const whole = Object.fromEntries(names.map((name) => [name, item[name]]));
  wholeFigures.push([item, whole]);
  Object.assign(item, figures);
}

/**
 * @template T
 * @param {T} figure One that only stacks can tell.
 */
function ifStacks(figure) {
  return partLacksStacks() ? null : figure;
}

/**
 * @param {PartSums} sums
 * @param {Samples} all
 */
function restateTotals({ whole, places }, { countsSamples }) {
  restate(data.profile, {
    wholeCost: whole.cost,
    samples: countsSamples ? whole.samples : null,
    // How often code ran is inferred from all samples at once.
    countsExecutions: false,
  });
  if (data.profile.wholeWait != null) {
    const { wait, waitForCpu, idleWait } = whole;
    restate(data.profile, { wholeWait: wait, waitForCpu, idleWait });
  }
  for (const [number, binary] of data.binaries.entries()) {
    restate(binary, { cost: places.of(number) });
  }
  for (const place of data.elsewhere) {
    restate(place, { cost: places.of(place.number) });
  }
}

/**
 * @param {PartSums} sums
 * @param {Samples} all
 */
function restateFunctions({ functions }, { countsSamples }) {
  for (const [number, entry] of data.functions.entries()) {
    restate(entry, {
      hits: null,
      samples: countsSamples ? functions.samples.of(number) : null,
      selfCost: functions.self.of(number),
      // A stub is on no stack while the function that it led to runs.
      inclusiveCost: entry.isStub ? null : ifStacks(functions.all.of(number)),
    });
  }
}

/**
 * @param {PartSums} sums
 * @param {Samples} all
 */
function restateLines({ lines, own, callees }, { spots }) {
  /**
   * @param {Tally<number> | undefined} parts
   * @returns {[string, number] | null}
   */
  const largest = (parts) => {
    const [first] = ranked(parts ?? [], ([, amount]) => amount);
    return first ? ifStacks([spots.callees[first[0]], first[1]]) : null;
  };
  for (const [number, line] of data.lines.entries()) {
    restate(line, {
      selfCost: lines.self.of(number),
      ownCost: ifStacks(own.cost.of(number)),
      inclusiveCost: ifStacks(lines.all.of(number)),
      ownWait: line.ownWait == null ? null : ifStacks(own.wait.of(number)),
      spentIn: largest(callees.cost.get(number)),
      waitedIn: largest(callees.wait.get(number)),
    });
  }
}

/** @param {PartSums} sums */
function restateCalls({ sites }) {
  let number = 0;
  for (const call of data.calls) {
    for (const site of call.sites) {
      restate(site, { executions: null, cost: ifStacks(sites.of(number++)) });
    }
    const cost = sumOf(call.sites, (site) => site.cost);
    restate(call, { executions: null, cost: ifStacks(cost) });
  }
}

/**
 * @param {RunFunction} owner
 * @returns {Promise<Block[] | null>} Its code, with the figures of the part.
 */
async function loadCodeOfPart(owner) {
  const blocks = await loadCode(owner);
  if (!part.sums) {
    return blocks;
  }
  const costs = part.sums.instructions.get(owner.number);
  for (const block of blocks ?? []) {
    for (const instruction of block.instructions) {
      instruction.cost = costs?.of(instruction.address.toString(16)) ?? 0;
      instruction.amount = instruction.cost;
    }
    block.cost = sumOf(block.instructions, ({ cost }) => cost);
    // The graph would draw its edges by how often they ran in the whole run.
    block.executions = null;
    block.edges.forEach((edge) => (edge.executions = null));
  }
  return blocks;
}

/** @returns {RunThread[]} Those that pass every filter, with what does of each. */
function threadsOfPart() {
  const binary = chosenBinary();
  if (!samples || (!isPartChosen() && binary == null)) {
    return data.threads;
  }
  /** @type {Map<string, Spent>} */
  const sums = new Map();
  forEachCell(samples, (cell, charge) => {
    if (isInPart(cell) && (binary == null || charge.place === binary)) {
      const key = `${cell.pid} ${cell.tid}`;
      const sum = sums.get(key) ?? { samples: 0, cost: 0, wait: 0 };
      sum.samples += cell.samples;
      sum.cost += cell.cost;
      sum.wait += cell.wait;
      sums.set(key, sum);
    }
  });
  const { countsSamples } = samples;
  return data.threads.flatMap((thread) => {
    const sum = sums.get(`${thread.pid} ${thread.tid}`);
    if (!sum) {
      return [];
    }
    return {
      ...thread,
      cost: sum.cost,
      samples: countsSamples ? sum.samples : null,
      wait: thread.wait == null ? null : sum.wait,
    };
  });
}

// Reads the embedded JSON, and names the fields of the rows that it holds as
// arrays. The Rust modules in `../data` write it. Addresses are hexadecimal
// text without a prefix.

/**
 * @typedef {object} PageData
 * @property {string[]} binaryNames
 * @property {Place[]} places The binaries and all else, the most costly first.
 * @property {number} wholeCost The cost of all places together.
 * @property {Sampling | null} sampling Present for plain samples, which tell
 *   cost and no counts.
 * @property {Profile[]} profiles One for each profile and binary.
 * @property {boolean} isEstimated Whether the counts come from samples.
 * @property {Map<string, Count>} totals By the counter's name.
 * @property {Map<string, Count>} totalsAfterPromotion
 * @property {{severity: string, message: string}[]} diagnostics
 * @property {number} functionsRun
 * @property {number} functionsTotal
 * @property {ReportedFunction[]} functions The hottest comes first.
 * @property {HeatMap[]} heatMaps
 * @property {Site[]} sites
 */

/**
 * @typedef {object} Place
 * @property {string} name
 * @property {boolean} analyzed
 * @property {Count} cost
 */

/**
 * @typedef {object} Sampling
 * @property {string} unit
 * @property {number} period
 * @property {number} samples
 */

/**
 * @typedef {object} Profile
 * @property {string} path
 * @property {string} format
 * @property {string} kind
 * @property {string | null} event
 * @property {number | null} attached_share
 * @property {number | null} flow_imbalance
 * @property {number | null} sample_density
 */

/**
 * @typedef {object} ReportedFunction
 * @property {string} name
 * @property {string} address
 * @property {string | null} source
 * @property {Count} size
 * @property {Count} hits
 * @property {Count} instructions
 * @property {Count} calls
 * @property {Count} mispredicts
 * @property {Count} samples
 * @property {Count} cost
 * @property {any} encodedCode The input of `decodeCode`, or null if the page
 *   has no code for it.
 */

/**
 * @typedef {object} Code
 * @property {Instruction[]} instructions
 * @property {{first: string, last: string}[]} blocks
 * @property {{from: string, to: string, executions: number}[]} edges
 */

/**
 * @typedef {object} Instruction
 * @property {string} address
 * @property {string} text
 * @property {Count} executions
 * @property {string | null} source
 */

/**
 * @typedef {object} HeatMap
 * @property {string} binaryName
 * @property {string} start
 * @property {number} cellBytes
 * @property {number} cellCount
 * @property {HeatCell[]} cells Only those in which something ran.
 */

/**
 * @typedef {object} HeatCell
 * @property {number} index
 * @property {number} instructions
 * @property {string} hottestFunction
 */

/**
 * @typedef {object} Site An indirect call or a jump table.
 * @property {string | null} function
 * @property {string} address
 * @property {string} kind
 * @property {Count} executions
 * @property {Count} madeDirect The executions that promotion would make direct.
 * @property {string} explanation
 * @property {string | null} obstacle
 * @property {Target[]} targets
 */

/**
 * @typedef {object} Target
 * @property {string} name
 * @property {Count} executions
 * @property {boolean} isPromoted
 */

/** @returns {PageData} */
function readPageData() {
  const json = JSON.parse(byId("data").textContent);
  /** @type {Profile[]} */
  const profiles = json.profiles;
  const binaryNames = json.binaries.map(fileName);

  const totals = sumByCounter(json.counters);

  /** @type {Place[]} */
  const places = json.places;
  places.sort((left, right) => (right.cost ?? 0) - (left.cost ?? 0));

  return {
    binaryNames,
    places,
    wholeCost: wholeCost(places, json.sampling, totals),
    sampling: json.sampling,
    profiles,
    isEstimated: profiles.some((profile) => profile.kind !== "exact"),
    totals,
    totalsAfterPromotion: sumByCounter(json.promoted),
    diagnostics: json.diagnostics,
    functionsRun: json.functionsRun,
    functionsTotal: json.functionsTotal,
    functions: json.functions.map((row) => decodeFunction(row, binaryNames)),
    heatMaps: json.heat.map((map) => decodeHeatMap(map, binaryNames)),
    sites: json.sites.map(decodeSite),
  };
}

/**
 * @param {Place[]} places
 * @param {Sampling | null} sampling
 * @param {Map<string, Count>} totals
 * @returns {number}
 */
function wholeCost(places, sampling, totals) {
  const stored = places.reduce((sum, place) => sum + (place.cost ?? 0), 0);
  if (stored > 0) {
    return stored;
  }
  // A folder of the first release stores no costs.
  if (sampling) {
    return sampling.samples * sampling.period;
  }
  return totals.get("instructions") ?? 0;
}

/**
 * @param {PageData} data
 * @param {string} label The label of a count.
 * @returns {string}
 */
function markIfEstimated(data, label) {
  return data.isEstimated ? `${label} (estimated)` : label;
}

/**
 * @param {{counter: string, value: Count}[]} rows One for each counter and
 *   binary.
 * @returns {Map<string, Count>}
 */
function sumByCounter(rows) {
  const sums = new Map();
  for (const { counter, value } of rows) {
    if (value == null || sums.get(counter) === null) {
      sums.set(counter, null);
    } else {
      sums.set(counter, (sums.get(counter) ?? 0) + value);
    }
  }
  return sums;
}

/**
 * @param {any[]} row
 * @param {string[]} binaryNames
 * @returns {ReportedFunction}
 */
function decodeFunction(row, binaryNames) {
  const [name, binary, address, source, counts, encodedCode] = row;
  const [size, hits, instructions, calls, mispredicts, samples, cost] = counts;
  return {
    name: binaryNames.length > 1 ? `${binaryNames[binary]}: ${name}` : name,
    address,
    source,
    size,
    hits,
    instructions,
    calls,
    mispredicts,
    samples,
    cost,
    encodedCode,
  };
}

/**
 * Code is most of the data, so it is decoded only when its function is opened.
 * @param {{instructions: any[][], blocks: any[][], edges: any[][]}} json
 * @returns {Code}
 */
function decodeCode(json) {
  return {
    instructions: json.instructions.map(decodeInstruction),
    blocks: json.blocks.map(([first, last]) => ({ first, last })),
    edges: json.edges.map(([from, to, executions]) => ({
      from,
      to,
      executions,
    })),
  };
}

/**
 * @param {any[]} row
 * @returns {Instruction}
 */
function decodeInstruction([address, text, executions, source]) {
  return { address, text, executions, source };
}

/**
 * @param {any} json
 * @param {string[]} binaryNames
 * @returns {HeatMap}
 */
function decodeHeatMap(json, binaryNames) {
  return {
    binaryName: binaryNames[json.binary],
    start: json.start,
    cellBytes: json.step,
    cellCount: json.count,
    cells: json.cells.map(decodeHeatCell),
  };
}

/**
 * @param {any[]} row
 * @returns {HeatCell}
 */
function decodeHeatCell([index, instructions, hottestFunction]) {
  return { index, instructions, hottestFunction };
}

/**
 * @param {any} json
 * @returns {Site}
 */
function decodeSite(json) {
  const targets = json.targets ?? [];
  return { ...json, targets: targets.map(decodeTarget) };
}

/**
 * @param {any[]} row
 * @returns {Target}
 */
function decodeTarget([name, executions, promoted]) {
  return { name, executions, isPromoted: Boolean(promoted) };
}

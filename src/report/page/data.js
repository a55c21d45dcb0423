// Unpacks what `../data` and `../attachments` wrote, and finds things in it.

/**
 * @typedef {object} RunFunction
 * @property {number} number Its position, the costliest first.
 * @property {number} binary
 * @property {bigint} address
 * @property {[string, number][]} parts The address and size of each.
 * @property {string} name
 * @property {string} short
 * @property {string} [bare]
 * @property {string[]} symbols
 * @property {boolean} [isStub]
 * @property {RunFunction | string | null} [leadsTo] Set if it only passes calls on.
 * @property {Count} hits
 * @property {Count} samples
 * @property {Count} selfCost
 * @property {Count} inclusiveCost
 * @property {Call[]} callers
 * @property {Call[]} callees
 */

/**
 * @typedef {object} Call An end is a name if its function is not listed.
 * @property {RunFunction | string} caller
 * @property {RunFunction | string} callee
 * @property {Count} executions
 * @property {Count} cost
 * @property {{address: bigint | null, executions: Count, cost: Count}[]} sites
 */

/**
 * @typedef {object} SourceLine
 * @property {string} path
 * @property {number | null} binary
 * @property {number | null} line
 * @property {number} selfCost
 * @property {Count} ownCost
 * @property {Count} inclusiveCost
 * @property {Count} [ownWait]
 * @property {string | null} text
 * @property {[string, number] | null} spentIn
 * @property {[string, number] | null} [waitedIn]
 */

/**
 * @typedef {object} SourceFile
 * @property {number} number
 * @property {boolean} isOwn
 * @property {boolean} hasText Whether the output folder has, even if the page does not.
 * @property {boolean} isChanged Since the build.
 * @property {SourceLine[]} lines
 */

/**
 * @typedef {object} Instruction
 * @property {bigint} address
 * @property {string} text
 * @property {Count} amount Its executions or, of plain samples, its cost.
 * @property {Count} cost With each pass of a `rep`.
 * @property {[string, number][]} chain A file and a line, the innermost first.
 */

/**
 * @typedef {object} Block
 * @property {bigint} address
 * @property {Count} executions
 * @property {Count} cost
 * @property {number} loopDepth
 * @property {{to: number, executions: Count}[]} edges
 * @property {Instruction[]} instructions
 */

/** `PageData` of `../data/mod.rs`, as `loadData` completes it. */
let data;

/** @type {Map<string, Promise<any>>} */
const unpacked = new Map();

/**
 * @param {string} id The id of an element that `../payload.rs` wrote.
 * @returns {Promise<any>}
 */
function unpack(id) {
  if (!unpacked.has(id)) {
    const characters = atob(byId(id).textContent);
    const bytes = new Uint8Array(characters.length).map((_, index) =>
      characters.charCodeAt(index),
    );
    const json = new Blob([bytes])
      .stream()
      .pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(id, new Response(json).json());
  }
  return unpacked.get(id);
}

async function loadData() {
  data = await unpack("data");
  for (const [number, entry] of data.functions.entries()) {
    const address = parseAddress(entry.parts[0][0]);
    Object.assign(entry, { number, address, callers: [], callees: [] });
  }
  data.partsByBinary = sortParts();
  linkCalls();
  data.lines = new Array(sumOf(data.files ?? [], ({ lines }) => lines.length));
  data.sources = indexSources();
  data.sourcesByName = Map.groupBy(data.sources.keys(), fileName);
}

/**
 * @param {string} text Hexadecimal digits, with or without `0x`.
 * @returns {bigint | null}
 */
function parseAddress(text) {
  const digits = /^(?:0x)?([0-9a-f]{1,16})$/i.exec(text ?? "");
  return digits ? BigInt(`0x${digits[1]}`) : null;
}

/** @returns {{start: bigint, end: bigint, owner: RunFunction}[][]} */
function sortParts() {
  const byBinary = data.binaries.map(() => []);
  for (const owner of data.functions) {
    for (const [address, size] of owner.parts) {
      const start = parseAddress(address);
      byBinary[owner.binary].push({ start, end: start + BigInt(size), owner });
    }
  }
  return byBinary.map((parts) =>
    parts.sort((left, right) => (left.start < right.start ? -1 : 1)),
  );
}

function linkCalls() {
  const endOf = (end) => (typeof end === "number" ? data.functions[end] : end);
  const { pairs, forwarders } = data.calls;
  for (const [number, target] of forwarders) {
    data.functions[number].leadsTo = endOf(target);
  }
  data.calls = pairs.map(([from, to, executions, cost, sites]) => ({
    caller: endOf(from),
    callee: endOf(to),
    executions,
    cost,
    sites: sites.map(([address, executions, cost]) => ({
      address: parseAddress(address),
      executions,
      cost,
    })),
  }));
  for (const call of data.calls) {
    call.callee.callers?.push(call);
    // A call through a stub is listed as one of the function that it leads to.
    if (call.callee.leadsTo === undefined) {
      call.caller.callees?.push(call);
    }
  }
}

/** @returns {Map<string, SourceFile>} By path. */
function indexSources() {
  const sources = new Map();
  for (const ofBinary of data.files ?? []) {
    const { path, binary, hasText, isChanged, isOwn, lines } = ofBinary;
    if (!sources.has(path)) {
      sources.set(path, {
        number: sources.size,
        isOwn: false,
        hasText,
        isChanged,
        lines: [],
      });
    }
    const file = sources.get(path);
    file.isOwn ||= isOwn;
    for (const line of lines) {
      file.lines.push(Object.assign(line, { path, binary }));
      data.lines[line.number] = line;
    }
  }
  return sources;
}

/**
 * @param {number} binary
 * @param {bigint | null} address
 * @returns {RunFunction | null} The listed function that holds the address.
 */
function functionAt(binary, address) {
  const parts = data.partsByBinary[binary] ?? [];
  let low = 0;
  let high = address == null ? 0 : parts.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (parts[middle].start <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const part = parts[low - 1];
  return part && address < part.end ? part.owner : null;
}

/** @returns {{id: string, first: number, end: number}[]} */
function codeChunks() {
  return [...document.querySelectorAll("script[id^='code-']")].map(({ id }) => {
    const [, first, end] = id.split("-").map(Number);
    return { id, first, end };
  });
}

/** @returns {number} How many of the costliest functions had room for code. */
function functionsWithRoom() {
  return codeChunks().at(-1)?.end ?? 0;
}

/**
 * @param {RunFunction} owner
 * @returns {Promise<Block[] | null>} With the figures of the whole run.
 */
async function loadCode({ number }) {
  const place = codeChunks().find(({ end }) => number < end);
  if (!place) {
    return null;
  }
  const { functions, chains } = await unpack(place.id);
  return (
    functions[number - place.first]?.map((row) => blockOf(row, chains)) ?? null
  );
}

/** @returns {Block} */
function blockOf(row, chains) {
  const [start, executions, cost, loopDepth, edges, rows, repeats] = row;
  const instructions = [];
  let address = parseAddress(start);
  for (const [size, text, amount, number] of rows) {
    const chain = chains[number] ?? [];
    instructions.push({ address, text, amount, cost: amount, chain });
    address += BigInt(size);
  }
  for (const [position, more] of repeats) {
    const repeated = instructions[position];
    repeated.cost = more == null ? null : repeated.amount + more;
  }
  return {
    address: parseAddress(start),
    executions,
    cost,
    loopDepth,
    edges: edges.map(([to, executions]) => ({ to, executions })),
    instructions,
  };
}

/**
 * @param {string} path
 * @returns {Promise<string[] | null>} Its lines, if the page has its text.
 */
async function loadSource(path) {
  const file = data.sources.get(path);
  if (!file || !byId(`source-${file.number}`)) {
    return null;
  }
  file.text ??= (await unpack(`source-${file.number}`))
    .replace(/\r?\n$/, "")
    .split(/\r?\n/);
  return file.text;
}

/**
 * @param {string} path
 * @param {number} line
 * @returns {Promise<RunFunction[]>} Those whose code of the line is in the page.
 */
async function functionsOfLine(path, line) {
  const indexes = await Promise.all(
    codeChunks().map(({ id }) => unpack(id.replace("code", "lines"))),
  );
  const numbers = indexes.flatMap((index) => index[path]?.[line] ?? []);
  return numbers.map((number) => data.functions[number]);
}

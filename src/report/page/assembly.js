// Draws instructions with their costs, their source lines and their targets.

const MAX_TARGETS = 8;

/** An x86-64 or AArch64 instruction that goes to a fixed address. */
const DIRECT_BRANCH =
  /^(?:(?:bnd|notrack) )?(?:j\w+|call|loop\w*|bl?|b\.\w+|[ct]bn?z) [^[]*0x([0-9a-f]+)$/;

/**
 * @param {Element[]} rows
 * @returns {Element}
 */
function codeTable(rows) {
  const body = html("tbody", {});
  for (const row of rows) {
    body.append(row);
  }
  return html("table", { class: "code" }, body);
}

/** @typedef {{block: Block, instruction: Instruction}} ListedInstruction */

/**
 * A function's code around one instruction.
 * @param {RunFunction} owner
 * @param {Block[]} blocks
 * @param {ListedInstruction[]} listed All of its instructions.
 * @param {number} position
 * @returns {Promise<Element>}
 */
async function drawAssembly(owner, blocks, listed, position) {
  const [start, end] = stretchAround(position, listed.length);
  const shown = listed.slice(start, end);
  const texts = await loadSourcesOf(shown.map((one) => one.instruction));
  const targets = callTargetsBySite(owner);
  const moreRow = (index, count, side) =>
    linkRow(
      { at: listed[index].instruction.address.toString(16) },
      plural(count, `${side} instruction`),
    );

  const rows = start > 0 ? [moreRow(start - 1, start, "earlier")] : [];
  let shownBlock = null;
  let shownChain = "";
  for (const { block, instruction } of shown) {
    if (block !== shownBlock) {
      rows.push(blockRow(block));
      shownBlock = block;
    }
    const chain = String(instruction.chain);
    if (chain !== "" && chain !== shownChain) {
      rows.push(sourceRow(owner, instruction, texts));
      shownChain = chain;
    }
    const row = instructionRow(owner, instruction);
    row.id = instructionId(instruction.address);
    rows.push(row, ...calleeRows(owner, instruction, targets));
    const isLast = instruction === block.instructions.at(-1);
    if (
      isLast &&
      block.edges.length > 1 &&
      !DIRECT_BRANCH.test(instruction.text)
    ) {
      rows.push(...targetRows(owner, jumpTargets(owner, block, blocks)));
    }
  }
  if (end < listed.length) {
    rows.push(moreRow(end, listed.length - end, "later"));
  }
  return codeTable(rows);
}

/**
 * @param {bigint} address
 * @returns {string}
 */
function instructionId(address) {
  return `at-${address.toString(16)}`;
}

/**
 * @param {Query} changes
 * @param {string} label
 * @returns {Element} A row of a listing that leads to another stretch of it.
 */
function linkRow(changes, label) {
  const link = html("a", { href: urlWith(changes) }, label);
  return html("tr", { class: "more" }, html("td", {}), wideCell(link));
}

/**
 * @param {Instruction[]} instructions
 * @returns {Promise<Map<string, string[] | null>>} The lines of each file.
 */
async function loadSourcesOf(instructions) {
  const texts = new Map();
  for (const { chain } of instructions) {
    for (const [path] of chain) {
      if (!texts.has(path)) {
        texts.set(path, await loadSource(path));
      }
    }
  }
  return texts;
}

/**
 * @param {Block} block
 * @returns {Element}
 */
function blockRow(block) {
  const isCounted = data.profile.countsExecutions && block.executions != null;
  const facts = joinFacts([
    `block ${block.address.toString(16)}`,
    isCounted ? countHeading(`ran ${plural(block.executions, "time")}`) : null,
    block.loopDepth > 0 ? `loop depth ${block.loopDepth}` : null,
  ]);
  return html(
    "tr",
    { class: "block" },
    html("td", {}, shareBadge(block.cost)),
    wideCell(facts),
  );
}

/**
 * The innermost line and, if that is a library's, the user's line around it.
 * @param {RunFunction} owner
 * @param {Instruction} instruction
 * @param {Map<string, string[] | null>} texts
 * @returns {Element}
 */
function sourceRow(owner, { address, chain }, texts) {
  const linkTo = (path, line) => lineLink(path, line, owner.binary, address);
  const [path, line] =
    chain.find(([path]) => data.sources.get(path)?.isOwn) ?? chain[0];
  const inlined = path === chain[0][0] ? [] : [linkTo(...chain[0]), " in "];
  const text = texts.get(path)?.[line - 1]?.trim() ?? "";
  return html(
    "tr",
    { class: "line" },
    html("td", {}),
    wideCell(inlined, linkTo(path, line), ` ${text}`),
  );
}

/**
 * @param {RunFunction} owner
 * @param {Instruction} instruction
 * @returns {Element}
 */
function instructionRow(owner, { address, text, amount, cost }) {
  const target = parseAddress(DIRECT_BRANCH.exec(text)?.[1]);
  const holder = functionAt(owner.binary, target);
  let code = [text];
  if (holder === owner) {
    code = [html("a", { href: jumpUrl(owner, target) }, text)];
  } else if (holder?.leadsTo) {
    code.push("  ", functionLink(holder.leadsTo));
  } else if (holder) {
    code.push("  ", placeLink(owner.binary, target));
  }
  if (cost !== amount) {
    code.push(`  costs ${formatCost(cost)} with its repeats`);
  }

  return html(
    "tr",
    { class: amount === 0 ? "cold" : null },
    html("td", {}, amount === 0 ? "" : formatCost(amount)),
    html("td", { class: "faint" }, address.toString(16)),
    html("td", { class: "text" }, code),
  );
}

/**
 * @param {RunFunction} owner
 * @param {bigint} target
 * @returns {string} On the function's own page, it keeps the rest of the state.
 */
function jumpUrl(owner, target) {
  return route.view === "function"
    ? urlWith({ at: target.toString(16) })
    : functionUrl(owner, target);
}

/** @typedef {{link: Element, executions: Count, cost: Count}} Target */

/**
 * @param {RunFunction} owner
 * @returns {Map<bigint | null, Target[]>}
 */
function callTargetsBySite(owner) {
  const targets = owner.callees.flatMap(({ callee, sites }) =>
    sites
      .filter(isSeenInPart)
      .map((site) => ({ ...site, link: functionLink(callee) })),
  );
  return Map.groupBy(targets, ({ address }) => address);
}

/**
 * @param {RunFunction} owner
 * @param {Instruction} instruction
 * @param {Map<bigint | null, Target[]>} targets
 * @returns {Element[]} Where it went, if it is an indirect call.
 */
function calleeRows(owner, { address, text }, targets) {
  return DIRECT_BRANCH.test(text)
    ? []
    : targetRows(owner, targets.get(address) ?? []);
}

/**
 * @param {{cost: Count}} call
 * @returns {boolean}
 */
function isSeenInPart({ cost }) {
  return !isPartChosen() || isPositive(cost);
}

/**
 * @param {RunFunction} owner
 * @param {Block} block
 * @param {Block[]} blocks
 * @returns {Target[]}
 */
function jumpTargets(owner, block, blocks) {
  const taken = block.edges.filter(
    (edge) => data.profile.countsExecutions && isPositive(edge.executions),
  );
  return taken.map(({ to, executions }) => ({
    link: html(
      "a",
      { href: jumpUrl(owner, blocks[to].address) },
      `block ${blocks[to].address.toString(16)}`,
    ),
    executions,
    cost: null,
  }));
}

/**
 * @param {RunFunction} owner
 * @param {Target[]} targets
 * @returns {Element[]}
 */
function targetRows(owner, targets) {
  const cells = [];
  for (const { link, executions, cost } of ranked(
    targets,
    (target) => target.executions ?? target.cost,
  ).slice(0, MAX_TARGETS)) {
    const isCounted = data.profile.countsExecutions && executions != null;
    cells.push(
      wideCell(
        "→ ",
        link,
        `: ${isCounted ? formatCount(executions) : formatCost(cost)}`,
      ),
    );
  }
  if (targets.length > MAX_TARGETS) {
    const others = plural(targets.length - MAX_TARGETS, "more target");
    cells.push(wideCell(missing(`${others}:`, `${showCommand(owner)} --json`)));
  }
  return cells.map((cell) =>
    html("tr", { class: "target" }, html("td", {}), cell),
  );
}

/**
 * @param {...Children} children
 * @returns {Element}
 */
function wideCell(...children) {
  return html("td", { class: "text", colspan: 2 }, ...children);
}

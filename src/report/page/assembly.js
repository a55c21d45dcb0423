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

/**
 * A whole function.
 * @param {RunFunction} owner
 * @param {Block[]} blocks
 * @param {bigint} chosen The address to scroll to.
 * @returns {Promise<Element>}
 */
async function drawAssembly(owner, blocks, chosen) {
  const texts = await loadSourcesOf(blocks);
  const callsBySite = Map.groupBy(owner.callees, (call) => call.site);
  const rows = [];
  let shownChain = "";
  for (const block of blocks) {
    rows.push(blockRow(block));
    for (const instruction of block.instructions) {
      const chain = String(instruction.chain);
      if (chain !== "" && chain !== shownChain) {
        rows.push(sourceRow(instruction.chain, texts));
        shownChain = chain;
      }
      rows.push(
        instructionRow(owner, instruction, instruction.address === chosen),
      );
      if (!DIRECT_BRANCH.test(instruction.text)) {
        rows.push(
          ...targetRows(
            owner,
            callTargets(callsBySite.get(instruction.address)),
          ),
        );
      }
    }
    if (
      !DIRECT_BRANCH.test(block.instructions.at(-1)?.text) &&
      block.edges.length > 1
    ) {
      rows.push(...targetRows(owner, jumpTargets(owner, block, blocks)));
    }
  }
  return codeTable(rows);
}

/**
 * @param {Block[]} blocks
 * @returns {Promise<Map<string, string[] | null>>} The lines of each file.
 */
async function loadSourcesOf(blocks) {
  const texts = new Map();
  for (const { chain } of blocks.flatMap((block) => block.instructions)) {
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
 * @param {[string, number][]} chain
 * @param {Map<string, string[] | null>} texts
 * @returns {Element}
 */
function sourceRow(chain, texts) {
  const [path, line] =
    chain.find(([path]) => data.sources.get(path)?.isOwn) ?? chain[0];
  const inlined = path === chain[0][0] ? [] : [lineLink(...chain[0]), " in "];
  const text = texts.get(path)?.[line - 1]?.trim() ?? "";
  return html(
    "tr",
    { class: "line" },
    html("td", {}),
    wideCell(inlined, lineLink(path, line), ` ${text}`),
  );
}

/**
 * @param {RunFunction} owner
 * @param {Instruction} instruction
 * @param {boolean} isChosen
 * @returns {Element}
 */
function instructionRow(owner, { address, text, cost }, isChosen) {
  const target = parseAddress(DIRECT_BRANCH.exec(text)?.[1]);
  const holder = functionAt(owner.binary, target);
  let code = [text];
  if (holder === owner) {
    code = [html("a", { href: functionUrl(owner, target) }, text)];
  } else if (holder) {
    code.push("  ", placeLink(owner.binary, target));
  }

  return html(
    "tr",
    { class: joinClasses({ chosen: isChosen, cold: cost === 0 }) },
    html("td", {}, cost === 0 ? "" : formatCost(cost)),
    html("td", { class: "faint" }, address.toString(16)),
    html("td", { class: "text" }, code),
  );
}

/** @typedef {{link: Element, executions: Count, cost: Count}} Target */

/**
 * @param {Call[] | undefined} calls
 * @returns {Target[]}
 */
function callTargets(calls = []) {
  return calls.map(({ callee, executions, cost }) => ({
    link: functionLink(callee),
    executions,
    cost,
  }));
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
    link: placeLink(owner.binary, blocks[to].address),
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

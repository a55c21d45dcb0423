// One function: its costs, its callers and callees, its code and its graph.

/** How many callers, and how many callees, are listed at first. */
const FIRST_CALLS = 5;

/** @returns {Promise<View>} */
async function functionView() {
  const owner = functionAt(
    routeNumber("binary"),
    parseAddress(route.query.get("address")),
  );
  if (!owner) {
    return {
      title: "No such function",
      content: [note("No function that ran is at this address.")],
    };
  }
  const blocks = await loadCodeOfPart(owner);
  const code = blocks && (await drawCode(owner, blocks));
  return {
    title: owner.short,
    subject: `function ${owner.number}`,
    content: [
      owner.name === owner.short
        ? null
        : html("p", { class: "whole-name" }, owner.name),
      html("p", { id: "facts", class: "faint" }, describeFunction(owner)),
      allBinariesNote("A function's figures, callers and callees"),
      describeFunctionChange(owner),
      drawFindingsOfFunction(owner),
      noStacksNote("Inclusive costs and calls", "tree") ??
        html(
          "div",
          { class: "columns" },
          drawCalls("callers", owner.callers, callerLink),
          drawCallees(owner),
        ),
      code?.content ?? noteWithoutCode(owner),
    ],
    moveTo: code?.moveTo,
    results: () => (route.query.has("at") ? chosenCode() : []),
  };
}

/** @returns {(Element | null)[]} Both panes if they fit, and else the code. */
function chosenCode() {
  return [".panes", "#code .chosen"].map((one) => document.querySelector(one));
}

/**
 * @param {RunFunction} owner
 * @returns {string}
 */
function describeFunction(owner) {
  const amount = (cost) =>
    cost == null ? "?" : `${formatCost(cost)} (${formatShare(cost)})`;
  const size = sumOf(owner.parts, ([, bytes]) => bytes);
  return joinFacts([
    `self ${costHeading()} ${amount(owner.selfCost)}`,
    `${inclusiveHeading()} ${amount(owner.inclusiveCost)}`,
    owner.samples == null ? null : plural(owner.samples, "sample"),
    owner.hits == null ? null : countHeading(plural(owner.hits, "call")),
    `${plural(size, "byte")} at 0x${owner.address.toString(16)}`,
    binaryName(owner.binary),
  ]);
}

/**
 * @param {{executions: Count, cost: Count}} call
 * @returns {Count}
 */
function weightOfCall({ cost, executions }) {
  return cost ?? executions;
}

/**
 * @param {Call} call
 * @returns {Element} It leads to the costliest site.
 */
function callerLink({ caller, sites }) {
  return functionLink(caller, ranked(sites, weightOfCall)[0].address);
}

/**
 * @param {RunFunction} owner
 * @returns {Element}
 */
function drawCallees(owner) {
  if (owner.leadsTo === undefined) {
    const linkOf = ({ callee }) => functionLink(callee);
    return drawCalls("callees", owner.callees, linkOf);
  }
  const target = functionLink(owner.leadsTo ?? "the dynamic linker");
  return section(
    "Callees",
    html("p", { id: "callees" }, "It only passes calls on, to ", target, "."),
  );
}

/**
 * @param {"callers" | "callees"} id
 * @param {Call[]} calls
 * @param {(call: Call) => Element} linkOf
 * @returns {Element}
 */
function drawCalls(id, calls, linkOf) {
  const seen = ranked(calls.filter(isSeenInPart), weightOfCall);
  const title = capitalized(id);
  if (seen.length === 0) {
    const sentence =
      calls.length > 0
        ? "None costs anything in the chosen part."
        : "The profile shows none.";
    return section(title, html("div", { id }, note(sentence)));
  }
  const isCounted =
    data.profile.countsExecutions &&
    seen.some((call) => call.executions != null);
  const columns = [
    ...(isCounted ? [numberColumn(countHeading("calls"))] : []),
    numberColumn(inclusiveHeading()),
    numberColumn("share"),
    textColumn("function"),
  ];
  const [shown, more] = firstFew(id, seen, FIRST_CALLS);
  const rows = shown.map((call) => [
    ...(isCounted ? [formatCount(call.executions)] : []),
    formatCost(call.cost),
    formatShare(call.cost),
    linkOf(call),
  ]);
  return section(title, html("div", { id }, drawTable(columns, rows)), more);
}

/**
 * @param {RunFunction} owner
 * @returns {Element}
 */
function noteWithoutCode(owner) {
  if (data.profile.exists && owner.number >= functionsWithRoom()) {
    return missing(
      "Its code was left out to fit --max-size.",
      showCommand(owner),
    );
  }
  const inputs = `${data.binaries[owner.binary].argument} -p PROFILE`;
  return missing(
    "The output folder has no code of it.",
    `show ${inputs} 0x${owner.address.toString(16)}`,
  );
}

/**
 * The code and the graph. Either is drawn again only if it lacks what is chosen.
 * @param {RunFunction} owner
 * @param {Block[]} blocks
 * @returns {Promise<{content: Children, moveTo: View["moveTo"]}>}
 */
async function drawCode(owner, blocks) {
  const listed = blocks.flatMap((block) =>
    block.instructions.map((instruction) => ({ block, instruction })),
  );
  const positions = new Map(
    listed.map(({ instruction }, position) => [instruction.address, position]),
  );
  const [hottest] = ranked(blocks, ({ cost }) => cost);
  const code = pane("code", "Code");
  const graph = html("div", {});

  const moveTo = async () => {
    const at = parseAddress(route.query.get("at"));
    const position = positions.get(at) ?? positions.get(hottest.address);
    const { block, instruction } = listed[position];
    const isJump = code.contains(document.activeElement);
    const isInGraph = graph.contains(document.activeElement);
    const rowSelector = `#${instructionId(instruction.address)}`;
    if (!code.querySelector(rowSelector)) {
      code.replaceChildren(await drawAssembly(owner, blocks, listed, position));
    }
    if (!graph.querySelector(`#${blockId(block)}`)) {
      graph.replaceChildren(...drawGraph(owner, blocks, block));
    }
    const row = markChosen(code, rowSelector);
    const box = markChosen(graph, `#${blockId(block)}`);
    row.tabIndex = -1;
    if (isJump) {
      return row;
    }
    return isInGraph ? box : null;
  };
  await moveTo();

  const amounts = data.profile.hasPlainSamples
    ? costHeading()
    : countHeading("how often it ran");
  const explanation = note(`Beside each instruction: ${amounts}.`);
  const columns = html(
    "div",
    { class: "columns panes" },
    section("Code", html("div", { class: "controls" }, explanation), code),
    section("Control flow", graph),
  );
  return { content: [columns, legend()], moveTo };
}

/**
 * @param {Element} container
 * @param {string} selector
 * @returns {Element} The one element that is now chosen in it.
 */
function markChosen(container, selector) {
  container.querySelector(".chosen")?.classList.remove("chosen");
  const chosen = container.querySelector(selector);
  chosen.classList.add("chosen");
  return chosen;
}

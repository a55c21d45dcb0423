// One function: its costs, its callers and callees, its code and its graph.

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
  const callers = callsPane("callers", groupCalls(owner.callers, "caller"));
  const callees = callsPane("callees", groupCalls(owner.callees, "callee"));
  return {
    title: owner.short,
    subject: `function ${owner.number}`,
    content: [
      owner.name === owner.short
        ? null
        : html("p", { class: "whole-name" }, owner.name),
      note(describeFunction(owner)),
      describeFunctionChange(owner),
      html(
        "div",
        { class: "columns" },
        section("Callers", callers),
        section("Callees", callees),
      ),
      await drawCode(owner),
    ],
  };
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
    owner.hits == null ? null : countHeading(plural(owner.hits, "hit")),
    `${plural(size, "byte")} at 0x${owner.address.toString(16)}`,
    fileName(data.binaries[owner.binary].path),
  ]);
}

/** @typedef {{link: Element, executions: Count, cost: Count}} CallGroup */

/**
 * Sums the calls by the function at their other end. A caller's link leads to
 * its costliest site.
 * @param {Call[]} calls
 * @param {"caller" | "callee"} end
 * @returns {CallGroup[]}
 */
function groupCalls(calls, end) {
  const weightOf = (call) => call.cost ?? call.executions;
  const groups = [];
  for (const [other, members] of Map.groupBy(
    ranked(calls, weightOf),
    (call) => call[end],
  )) {
    const total = (field) =>
      members.every((call) => call[field] != null)
        ? sumOf(members, (call) => call[field])
        : null;
    const link = functionLink(other, end === "caller" ? members[0].site : null);
    groups.push({
      link,
      executions: total("executions"),
      cost: canOverlap(members, total("cost")) ? null : total("cost"),
    });
  }
  return ranked(groups, weightOf);
}

/**
 * In a recursion, one site's cost can hold another's, and their sum means nothing.
 * @param {Call[]} calls From one function to another.
 * @param {Count} sum
 * @returns {boolean}
 */
function canOverlap(calls, sum) {
  const [{ caller, callee }] = calls;
  const isSampled = calls.every((call) => call.executions == null);
  const exceedsAnEnd = [caller, callee].some(
    (end) => sum > (end.inclusiveCost ?? Infinity),
  );
  return (
    calls.length > 1 && (exceedsAnEnd || (caller === callee && !isSampled))
  );
}

/**
 * @param {string} id
 * @param {CallGroup[]} groups
 * @returns {Element}
 */
function callsPane(id, groups) {
  if (groups.length === 0) {
    return pane(id, id, note("The profile shows none."));
  }
  const isCounted =
    data.profile.countsExecutions &&
    groups.some((group) => group.executions != null);
  const columns = [
    numberColumn(inclusiveHeading()),
    numberColumn("share"),
    textColumn("function"),
  ];
  const rows = groups.map(({ link, cost }) => [
    formatCost(cost),
    formatShare(cost),
    link,
  ]);
  if (isCounted) {
    columns.unshift(numberColumn(countHeading("calls")));
    rows.forEach((row, index) =>
      row.unshift(formatCount(groups[index].executions)),
    );
  }
  return pane(id, id, drawTable(columns, rows));
}

/**
 * @param {RunFunction} owner
 * @returns {Promise<Children>}
 */
async function drawCode(owner) {
  const blocks = await loadCode(owner);
  if (!blocks && data.profile.exists && owner.number >= functionsWithRoom()) {
    return missing(
      "Its code was left out to fit --max-size.",
      showCommand(owner),
    );
  }
  if (!blocks) {
    const inputs = `${data.binaries[owner.binary].argument} -p PROFILE`;
    return missing(
      "The output folder has no code of it.",
      `show ${inputs} 0x${owner.address.toString(16)}`,
    );
  }

  const at = parseAddress(route.query.get("at"));
  const holdsChoice = (block) =>
    block.instructions.some(({ address }) => address === at);
  const asked = blocks.find(holdsChoice);
  const block = asked ?? ranked(blocks, ({ cost }) => cost)[0];
  const code = pane(
    "code",
    "Code",
    await drawAssembly(owner, blocks, asked ? at : block.address),
  );
  const columns = html(
    "div",
    { class: "columns" },
    section(
      "Code",
      html(
        "div",
        { class: "controls" },
        note(
          `Beside each instruction: ${data.profile.hasPlainSamples ? costHeading() : countHeading("executions")}.`,
        ),
      ),
      code,
    ),
    section("Control flow", drawGraph(owner, blocks, block)),
  );
  return [columns, legend()];
}

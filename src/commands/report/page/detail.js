// Opens the dialog that shows one function's graph and instructions.

const NO_CODE_MESSAGE =
  "The report holds the code of the hottest functions only. " +
  "`dynoscope show` prints that of any.";

/**
 * @param {PageData} data
 * @param {ReportedFunction} listed
 */
function openFunction(data, listed) {
  byId("detail-name").textContent = listed.name;
  byId("detail-facts").textContent = describeFunction(data, listed);

  const graphPane = byId("graph");
  const codePane = byId("code");
  if (listed.encodedCode) {
    const code = decodeCode(listed.encodedCode);
    graphPane.replaceChildren(...drawGraph(data, code, scrollToInstruction));
    codePane.replaceChildren(drawListing(data, code));
  } else {
    graphPane.replaceChildren(NO_CODE_MESSAGE);
    codePane.replaceChildren();
  }

  // The panes have a size to scroll in only once the dialog is open.
  const dialog = /** @type {HTMLDialogElement} */ (byId("detail"));
  dialog.showModal();
  graphPane.scrollTo((graphPane.scrollWidth - graphPane.clientWidth) / 2, 0);
  codePane.scrollTo(0, 0);
}

/**
 * @param {PageData} data
 * @param {ReportedFunction} listed
 * @returns {string}
 */
function describeFunction(data, listed) {
  const count = data.sampling
    ? `${formatCount(listed.samples)} samples`
    : `${formatCount(listed.hits)} hits`;
  return joinFacts([
    `0x${listed.address}`,
    listed.source,
    count,
    `${formatCost(data, listed.cost)} ${costLabel(data)}`,
    formatPercent(listed.cost, data.wholeCost),
    data.sampling ? "shares within a function are smoothed estimates" : null,
  ]);
}

/**
 * @param {PageData} data
 * @param {Code} code
 * @returns {Element}
 */
function drawListing(data, { blocks, instructions }) {
  const blockStarts = new Set(blocks.map((block) => block.first));
  let peak = 1;
  for (const { executions } of instructions) {
    peak = Math.max(peak, executions ?? 0);
  }

  const rows = instructions.map((instruction) =>
    drawInstruction(data, instruction, blockStarts, peak),
  );
  return html("table", {}, html("tbody", {}, rows));
}

/**
 * @param {PageData} data
 * @param {Instruction} instruction
 * @param {Set<string>} blockStarts
 * @param {number} peak The executions of the hottest instruction.
 * @returns {Element}
 */
function drawInstruction(
  data,
  { address, text, executions, source },
  blockStarts,
  peak,
) {
  const hasRun = isPositive(executions);
  const blockClass = blockStarts.has(address) ? "block" : "";
  const coldClass = hasRun ? "" : "cold";
  const style = hasRun ? `background:${heatColor(executions / peak)}` : null;

  return html(
    "tr",
    { id: instructionId(address), class: `${blockClass} ${coldClass}` },
    html("td", { style }, formatWork(data, executions)),
    html("td", { class: "faint" }, address),
    html("td", { class: "text" }, text),
    html("td", { class: "faint" }, source),
  );
}

/** @param {string} address */
function scrollToInstruction(address) {
  byId(instructionId(address)).scrollIntoView();
}

/**
 * @param {string} address
 * @returns {string}
 */
function instructionId(address) {
  return `at-${address}`;
}

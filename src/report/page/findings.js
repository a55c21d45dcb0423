// What `dynoscope advise` says: on the overview, at a line, and at a function.

const OVERVIEW_FINDINGS = 3;

/** @returns {Children} */
function drawAdvice() {
  if (data.findings == null) {
    return missing(
      "The output folder has no findings. Write it again:",
      "analyze BINARY -p PROFILE",
    );
  }
  const findings = data.findings.filter(passesFilter);
  const [shown, more] = firstFew("findings", findings, OVERVIEW_FINDINGS);
  if (findings.length > 0) {
    return [...drawFindings(shown), more];
  }
  if (data.findings.length > 0) {
    const count = plural(data.findings.length, "finding");
    return note(`The choice of a binary hides ${count}.`);
  }
  const caveat = data.profile.hasPlainSamples
    ? " Samples cannot show every kind of finding; `record --exact` can."
    : "";
  return note(withCode(`Nothing stands out in the whole run.${caveat}`));
}

/**
 * @param {RunFunction} owner
 * @returns {Element | null}
 */
function drawFindingsOfFunction({ number }) {
  const findings = (data.findings ?? []).filter(
    ({ owner }) => owner === number,
  );
  return findings.length > 0
    ? section("What to change", drawFindings(findings))
    : null;
}

/**
 * @param {string} path
 * @returns {Map<number | null, Finding[]>}
 */
function findingsByLine(path) {
  const findings = (data.findings ?? []).filter((one) => one.path === path);
  return Map.groupBy(findings, ({ line }) => line);
}

/**
 * @param {Finding[]} findings
 * @param {boolean} isAtLine Whether they stand under the line that they are about.
 * @returns {Child[]}
 */
function drawFindings(findings, isAtLine = false) {
  const cards = findings.map((finding) =>
    html(
      "div",
      { class: "finding" },
      html(
        "p",
        {},
        html("strong", {}, `${finding.rank}. ${capitalized(finding.kind)}`),
        `: may save about ${Math.round(100 * finding.saving)}% of the time`,
      ),
      isAtLine ? null : drawFindingPlace(finding),
      html("p", { class: "detail" }, withCode(finding.detail)),
      html("p", { class: "remedy" }, withCode(finding.remedy)),
    ),
  );
  return [wholeRunNote("Findings"), ...cards];
}

/** @param {Finding} finding */
function drawFindingPlace({ binary, path, line, text, owner, address }) {
  const at = parseAddress(address);
  const links = [
    path == null ? null : lineLink(path, line, binary, at),
    path != null && owner != null ? " in " : null,
    owner == null ? null : functionLink(data.functions[owner], at),
  ];
  const quote = text == null ? null : html("code", { class: "quote" }, text);
  return html("p", {}, links, quote);
}

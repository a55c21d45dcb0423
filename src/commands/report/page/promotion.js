// Fills the promotion plan: each indirect call or jump table, with its targets
// and the verdict on it.

/** @param {PageData} data */
function showPromotionPlan(data) {
  if (data.sampling || data.profiles.length === 0) {
    byId("sites").append(
      note("Promotion needs branch records, which this run does not have."),
    );
    return;
  }
  if (data.sites.length === 0) {
    byId("sites").append(
      note("The profile shows no indirect calls or jump tables."),
    );
    return;
  }

  const columns = [
    { heading: markIfEstimated(data, "made direct"), isText: false },
    { heading: "transfers", isText: false },
    { heading: "site", isText: true },
    { heading: "targets", isText: true },
    { heading: "verdict", isText: true },
  ];
  byId("sites").append(drawTable(columns, data.sites.map(siteCells)));
}

/**
 * @param {Site} site
 * @returns {Children[]}
 */
function siteCells(site) {
  const location = `${labelAsWords(site.kind)} at 0x${site.address}`;
  const verdict = isPositive(site.madeDirect) ? "Promote" : "Reject";
  const obstacle = html("div", { class: "faint" }, site.obstacle);
  return [
    formatCount(site.madeDirect),
    formatCount(site.executions),
    [site.function, html("div", { class: "faint" }, location)],
    site.targets.map((target) => drawTarget(site, target)),
    [`${verdict}: ${site.explanation}`, obstacle],
  ];
}

/**
 * @param {Site} site
 * @param {Target} target
 * @returns {Element}
 */
function drawTarget(site, target) {
  const share = formatPercent(target.executions, site.executions);
  const attributes = { class: target.isPromoted ? "promoted" : "faint" };
  return html("div", attributes, `${share} ${target.name}`);
}

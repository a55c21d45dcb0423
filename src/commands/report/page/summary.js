// Fills the top of the page: the title, the main counters, and how far the
// profile can be trusted.

const HEADLINE_COUNTERS = [
  "instructions",
  "branches",
  "calls",
  "indirect_calls",
  "mispredicts",
];
const MAX_PROFILES = 5;
const MAX_WARNINGS = 10;

/** @param {PageData} data */
function showSummary(data) {
  showTitle(data.binaryNames);
  showHeadlines(data);
  showProfiles(data.profiles);
  showWarnings(data);
}

/** @param {string[]} binaryNames */
function showTitle(binaryNames) {
  const otherCount = binaryNames.length - 1;
  const others = otherCount > 0 ? ` and ${otherCount} more` : "";
  const title = `${binaryNames[0]}${others} · dynoscope`;
  document.title = title;
  byId("title").textContent = title;
}

/** @param {PageData} data */
function showHeadlines(data) {
  if (data.sampling) {
    addHeadline(formatCost(data, data.wholeCost), costLabel(data));
    if (data.sampling.unit !== "samples") {
      addHeadline(formatCount(data.sampling.samples), "samples");
    }
  } else {
    for (const counter of HEADLINE_COUNTERS) {
      const label = markIfEstimated(data, labelAsWords(counter));
      addHeadline(formatCount(data.totals.get(counter)), label);
    }
  }

  const verb = data.isEstimated ? "seen" : "ran";
  const total = formatCount(data.functionsTotal);
  addHeadline(formatCount(data.functionsRun), `of ${total} functions ${verb}`);
}

/**
 * @param {string} amount
 * @param {string} label
 */
function addHeadline(amount, label) {
  const figure = html("b", {}, amount);
  byId("tiles").append(html("div", {}, figure, label));
}

/** @param {Profile[]} profiles */
function showProfiles(profiles) {
  if (profiles.length === 0) {
    byId("quality").append(note("No profile was given."));
    return;
  }

  // A profile has a row for each binary, and only the first is shown.
  const shownPaths = new Set();
  for (const profile of profiles) {
    if (shownPaths.size < MAX_PROFILES && !shownPaths.has(profile.path)) {
      shownPaths.add(profile.path);
      byId("quality").append(note(describeProfile(profile)));
    }
  }
}

/**
 * @param {Profile} profile
 * @returns {string}
 */
function describeProfile(profile) {
  const kind = labelAsWords(profile.kind);
  const facts = [`${fileName(profile.path)} (${profile.format}): ${kind}`];

  // `Ir` is callgrind's event.
  if (profile.event === "Ir") {
    facts.push("mispredicts are simulated");
  } else if (profile.event) {
    facts.push(`event ${profile.event}`);
  }
  if (profile.event && /clock|cycles/.test(profile.event)) {
    facts.push("samples measure time, not executions");
  }

  if (profile.attached_share != null) {
    facts.push(`${formatPercent(profile.attached_share, 1)} attached`);
  }
  if (profile.flow_imbalance != null) {
    facts.push(`flow imbalance ${formatPercent(profile.flow_imbalance, 1)}`);
  }
  if (profile.sample_density != null) {
    facts.push(`density ${profile.sample_density.toFixed(1)}`);
  }
  return joinFacts(facts);
}

/** @param {PageData} data */
function showWarnings(data) {
  const warnings = data.diagnostics.filter(
    (diagnostic) => diagnostic.severity === "warning",
  );
  for (const warning of warnings.slice(0, MAX_WARNINGS)) {
    byId("quality").append(html("div", { class: "warning" }, warning.message));
  }
}

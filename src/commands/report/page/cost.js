// Shows cost: in its unit, and as the table of where it all went.

const MAX_PLACES = 12;

/** The tables count one plain sample as this many instructions. */
const SAMPLE_SCALE = 1000;

/**
 * @param {PageData} data
 * @returns {string}
 */
function costLabel(data) {
  if (!data.sampling) {
    return markIfEstimated(data, "instructions");
  }
  return data.sampling.unit === "nanoseconds" ? "time" : data.sampling.unit;
}

/**
 * @param {PageData} data
 * @param {Count} cost
 * @returns {string}
 */
function formatCost(data, cost) {
  if (cost == null || data.sampling?.unit !== "nanoseconds") {
    return formatCount(cost);
  }
  const milliseconds = cost / 1e6;
  if (milliseconds < 1e3) {
    return `${milliseconds.toFixed(2)} ms`;
  }
  return `${(milliseconds / 1e3).toFixed(3)} s`;
}

/**
 * @param {PageData} data
 * @param {Count} instructions Instructions executed, as the tables have them.
 * @returns {string} The count or, for plain samples, its share of the whole.
 */
function formatWork(data, instructions) {
  if (!data.sampling || instructions == null) {
    return formatCount(instructions);
  }
  const cost = (instructions / SAMPLE_SCALE) * data.sampling.period;
  return formatPercent(cost, data.wholeCost);
}

/** @param {PageData} data */
function showPlaces(data) {
  if (data.places.length < 2) {
    return;
  }
  const columns = [
    { heading: costLabel(data), isText: false },
    { heading: "share", isText: false },
    { heading: "binary", isText: true },
  ];
  const rows = data.places
    .slice(0, MAX_PLACES)
    .map(({ name, analyzed, cost }) => [
      formatCost(data, cost),
      formatPercent(cost, data.wholeCost),
      analyzed ? name : `${name} (not analysed)`,
    ]);
  byId("places").append(drawTable(columns, rows));
}

// Fills the table of all counters, before and after promotion.

/** @param {PageData} data */
function showCounters(data) {
  if (data.sampling) {
    byId("counters").append(
      note("Plain samples do not tell how often code ran."),
    );
    return;
  }
  const columns = [
    { heading: "counter", isText: true },
    { heading: markIfEstimated(data, "as it is"), isText: false },
    { heading: "after promotion", isText: false },
  ];
  const rows = [];
  for (const [counter, total] of data.totals) {
    const afterPromotion = data.totalsAfterPromotion.get(counter);
    rows.push([counter, formatCount(total), formatCount(afterPromotion)]);
  }
  byId("counters").append(drawTable(columns, rows));
}

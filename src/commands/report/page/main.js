// Fills the page from the embedded data.

function showPage() {
  const data = readPageData();

  /** @param {ReportedFunction} listed */
  function onOpen(listed) {
    openFunction(data, listed);
  }

  showSummary(data);
  showPlaces(data);
  showTreemap(data, onOpen);
  showHeatMaps(data);
  new FunctionTable(data, onOpen).show();
  showPromotionPlan(data);
  showCounters(data);
}

showPage();

// Draws each binary's address space as a grid of cells, coloured by the
// instructions executed in them.

const HEAT_COLUMNS = 256;
/** A cell's size in the grid, which includes the gap to the next. */
const HEAT_CELL = { width: 10, height: 20, gap: 1 };
/** The hottest cell is drawn somewhat deeper than `heatColor(1)`. */
const PEAK_HEAT = 1.3;

/** @param {PageData} data */
function showHeatMaps(data) {
  for (const map of data.heatMaps) {
    byId("heat").append(drawHeatMap(data, map), note(describeHeatMap(map)));
  }
}

/**
 * @param {PageData} data
 * @param {HeatMap} map
 * @returns {Element}
 */
function drawHeatMap(data, map) {
  const peak = Math.max(...map.cells.map((cell) => cell.instructions));
  const cells = map.cells.map((cell) => drawHeatCell(data, map, cell, peak));

  const width = HEAT_COLUMNS * HEAT_CELL.width;
  const height = Math.ceil(map.cellCount / HEAT_COLUMNS) * HEAT_CELL.height;
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" }, cells);
}

/**
 * @param {PageData} data
 * @param {HeatMap} map
 * @param {HeatCell} cell
 * @param {number} peak The instructions executed in the map's hottest cell.
 * @returns {Element}
 */
function drawHeatCell(data, map, cell, peak) {
  const logShare = Math.log1p(cell.instructions) / Math.log1p(peak);
  const attributes = {
    x: (cell.index % HEAT_COLUMNS) * HEAT_CELL.width,
    y: Math.floor(cell.index / HEAT_COLUMNS) * HEAT_CELL.height,
    width: HEAT_CELL.width - HEAT_CELL.gap,
    height: HEAT_CELL.height - HEAT_CELL.gap,
    fill: heatColor(logShare ** 2 * PEAK_HEAT),
  };

  const address = cellAddress(map, cell.index);
  const unit = data.sampling ? "of the whole" : "instructions";
  const work = `${formatWork(data, cell.instructions)} ${unit}`;
  const tooltip = `${address}: ${work}, hottest in ${cell.hottestFunction}`;
  return svg("rect", attributes, svg("title", {}, tooltip));
}

/**
 * @param {HeatMap} map
 * @returns {string}
 */
function describeHeatMap(map) {
  const range = `${cellAddress(map, 0)} to ${cellAddress(map, map.cellCount)}`;
  const bytes = formatCount(map.cellBytes);
  return `${map.binaryName}, ${range}. A cell is ${bytes} bytes; colour is logarithmic.`;
}

/**
 * @param {HeatMap} map
 * @param {number} index
 * @returns {string}
 */
function cellAddress(map, index) {
  const offset = BigInt(index) * BigInt(map.cellBytes);
  const address = BigInt(`0x${map.start}`) + offset;
  return `0x${address.toString(16)}`;
}

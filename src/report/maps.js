// The treemap and the heat map.

// Fills the box a strip at a time along its shorter side, adding to a strip while that makes its tiles squarer.
function squarify(items, width, height) {
  const scale = (width * height) / items.reduce((sum, item) => sum + item.weight, 0);
  const tiles = [];
  let [x, y, next] = [0, 0, 0];
  while (next < items.length) {
    const isWide = width - x > height - y;
    const side = isWide ? height - y : width - x;
    const worst = (area, last) => {
      const thickness = (area / side) ** 2;
      return Math.max((items[next].weight * scale) / thickness, thickness / (items[last].weight * scale));
    };
    let [end, area] = [next + 1, items[next].weight * scale];
    while (end < items.length && worst(area + items[end].weight * scale, end) <= worst(area, end - 1)) {
      area += items[end++].weight * scale;
    }
    const thickness = area / side;
    let along = 0;
    for (const item of items.slice(next, end)) {
      const length = (item.weight * scale) / thickness;
      tiles.push({ item, box: isWide ? [x, y + along, thickness, length] : [x + along, y, length, thickness] });
      along += length;
    }
    if (isWide) x += thickness;
    else y += thickness;
    next = end;
  }
  return tiles;
}

function drawTreemap(container, functions, total, open) {
  const hot = functions.filter((it) => it.instructions > total / 20000).slice(0, 1500);
  const items = hot.map((it) => ({ weight: it.instructions, function: it }));
  const rest = total - items.reduce((sum, item) => sum + item.weight, 0);
  if (rest > 0) items.push({ weight: rest });
  const [width, height] = [Math.max(container.clientWidth, 320), 340];
  container.replaceChildren(...squarify(items, width, height).map(({ item, box: [x, y, w, h] }) => {
    const label = `${percent(item.weight, total)} ${item.function?.name ?? "all others"}`;
    const color = item.function ? heatColor(Math.sqrt(item.weight / items[0].weight)) : "#e4e7ec";
    const place = `left:${(100 * x) / width}%;top:${y}px;width:${(100 * w) / width}%;height:${h}px`;
    const isTiny = w < 44 || h < 30;
    const click = () => item.function && open(item.function);
    return html("div", { title: label, class: isTiny ? "tiny" : null, style: `${place};background:${color}`, click }, isTiny ? null : label);
  }));
}

function drawHeat({ start, step, count, cells }, name) {
  const [columns, size] = [256, 10];
  const address = (cell) => `0x${(BigInt(`0x${start}`) + BigInt(cell) * BigInt(step)).toString(16)}`;
  const hottest = Math.log1p(Math.max(...cells.map(([, work]) => work)));
  const squares = cells.map(([cell, work, hottestName]) => {
    const place = { x: (cell % columns) * size, y: Math.floor(cell / columns) * size * 2, width: size - 1, height: size * 2 - 1 };
    const title = svg("title", {}, `${address(cell)}: ${number(work)} instructions, hottest in ${hottestName}`);
    return svg("rect", { ...place, fill: heatColor((Math.log1p(work) / hottest) ** 2 * 1.3) }, title);
  });
  const viewBox = `0 0 ${columns * size} ${Math.ceil(count / columns) * size * 2}`;
  const caption = `${name}, ${address(0)} to ${address(count)}. A cell is ${number(step)} bytes; colour is logarithmic.`;
  return [svg("svg", { viewBox, role: "img" }, squares), html("p", { class: "faint" }, caption)];
}

// Fills the page from the embedded data.

const SHOWN_ROWS = 300;
const data = JSON.parse(byId("data").textContent);
const binaryName = (index) => data.binaries[index].split("/").pop();
const functions = data.functions.map(([name, binary, address, source, [size, hits, instructions, calls, mispredicts], code]) => ({
  name: data.binaries.length > 1 ? `${binaryName(binary)}: ${name}` : name,
  address, source, size, hits, instructions, calls, mispredicts, code,
}));

function sumByCounter(rows) {
  const sums = new Map();
  for (const { counter, value } of rows) sums.set(counter, value == null ? null : (sums.get(counter) ?? 0) + value);
  return sums;
}

const totals = sumByCounter(data.counters);
const isEstimated = data.profiles.some((profile) => profile.kind !== "exact");
const labelled = (what) => (isEstimated ? `${what} (estimated)` : what);

function showSummary() {
  const others = data.binaries.length > 1 ? ` and ${data.binaries.length - 1} more` : "";
  document.title = byId("title").textContent = `${binaryName(0)}${others} · dynoscope`;
  const tile = (value, label) => html("div", {}, html("b", {}, value), label);
  const counters = ["instructions", "branches", "calls", "indirect_calls", "mispredicts"];
  byId("tiles").append(
    ...counters.map((counter) => tile(number(totals.get(counter)), labelled(counter.replace("_", " ")))),
    tile(number(data.functionsRun), `of ${number(data.functionsTotal)} functions ${isEstimated ? "seen" : "ran"}`));
  const describe = (profile) => [
    `${profile.path.split("/").pop()} (${profile.format}): ${profile.kind.replace("_", " ")}`,
    profile.event && (profile.event === "Ir" ? "mispredicts are simulated" : `event ${profile.event}`),
    /clock|cycles/.test(profile.event) && "samples measure time, not executions",
    profile.attached_share != null && `${percent(profile.attached_share, 1)} attached`,
    profile.flow_imbalance != null && `flow imbalance ${percent(profile.flow_imbalance, 1)}`,
    profile.sample_density != null && `density ${profile.sample_density.toFixed(1)}`,
  ].filter(Boolean).join(" · ");
  const profiles = data.profiles.filter((profile, at) => data.profiles.findIndex((it) => it.path === profile.path) === at);
  const lines = profiles.length > 0 ? profiles.slice(0, 5).map(describe) : ["No profile was given."];
  const warnings = data.diagnostics.filter((it) => it.severity === "warning").slice(0, 10);
  byId("quality").append(
    ...lines.map((line) => html("p", { class: "faint" }, line)),
    ...warnings.map((warning) => html("div", { class: "warning" }, warning.message)));
}

function openFunction(it) {
  byId("detail-name").textContent = it.name;
  const share = percent(it.instructions, totals.get("instructions"));
  const facts = [`0x${it.address}`, it.source, `${number(it.hits)} hits`, labelled(`${number(it.instructions)} instructions`), share];
  byId("detail-facts").textContent = facts.filter(Boolean).join(" · ");
  const select = (address) => byId(`at-${address}`).scrollIntoView();
  const missing = "The report holds the code of the hottest functions only. `dynoscope show` prints that of any.";
  byId("graph").replaceChildren(...(it.code ? drawGraph(it.code, select) : [missing]));
  byId("code").replaceChildren(it.code ? drawCode(it.code) : "");
  byId("detail").showModal();
  byId("graph").scrollTo((byId("graph").scrollWidth - byId("graph").clientWidth) / 2, 0);
  byId("code").scrollTo(0, 0);
}

const COLUMNS = [["instructions", labelled("instructions")], ["instructions", "share"], ["hits", "hits"], ["calls", "calls"],
  ["mispredicts", "mispredicts"], ["size", "bytes"], ["name", "function"], ["source", "source"]];
const isText = (key) => key === "name" || key === "source";
const order = { column: 0, sign: -1 };

function showFunctions() {
  const [key] = COLUMNS[order.column];
  const wanted = byId("search").value.toLowerCase();
  const value = (it) => it[key] ?? (isText(key) ? "" : -1);
  const found = functions.filter((it) => `${it.name} ${it.source ?? ""}`.toLowerCase().includes(wanted));
  found.sort((a, b) => order.sign * ((value(a) > value(b)) - (value(a) < value(b))));
  const heading = ([key, label], column) => html("th", {
    class: isText(key) ? "text" : null,
    "aria-sort": column === order.column ? (order.sign < 0 ? "descending" : "ascending") : null,
    click: () => {
      order.sign = column === order.column ? -order.sign : isText(key) ? 1 : -1;
      order.column = column;
      showFunctions();
    },
  }, label);
  const cell = (it, [key, label]) => {
    const text = label === "share" ? percent(it[key], totals.get(key)) : isText(key) ? it[key] : number(it[key]);
    return html("td", { class: isText(key) ? "text" : null }, text);
  };
  const row = (it) => html("tr", { class: it.code ? "has-code" : null, click: () => openFunction(it) }, COLUMNS.map((column) => cell(it, column)));
  byId("functions").tHead.replaceChildren(html("tr", {}, COLUMNS.map(heading)));
  byId("functions").tBodies[0].replaceChildren(...found.slice(0, SHOWN_ROWS).map(row));
  const shown = Math.min(found.length, SHOWN_ROWS);
  byId("matches").textContent = `${number(shown)} of ${number(found.length)} shown. Those in colour open with their graph and code.`;
}

function showPromotion() {
  const target = (site, [name, count, isPromoted]) =>
    html("div", { class: isPromoted ? "promoted" : "faint" }, `${percent(count, site.executions)} ${name}`);
  const row = (site) => [
    number(site.saved), number(site.executions),
    [site.function, html("div", { class: "faint" }, `${site.kind.replace("_", " ")} at 0x${site.address}`)],
    (site.targets ?? []).map((it) => target(site, it)),
    [`${site.saved > 0 ? "Promote" : "Reject"}: ${site.explanation}`, html("div", { class: "faint" }, site.obstacle)],
  ];
  const table = tableOf([labelled("made direct"), "transfers", "<site", "<targets", "<verdict"], data.sites.map(row));
  byId("sites").append(data.sites.length > 0 ? table : html("p", { class: "faint" }, "The profile shows no indirect calls or jump tables."));
  const after = sumByCounter(data.promoted);
  const rows = [...totals].map(([counter, value]) => [counter, number(value), number(after.get(counter))]);
  byId("counters").append(tableOf(["<counter", labelled("as it is"), "after promotion"], rows));
}

showSummary();
drawTreemap(byId("treemap"), functions, totals.get("instructions"), openFunction);
byId("heat").append(...data.heat.flatMap((map) => drawHeat(map, binaryName(map.binary))));
byId("search").addEventListener("input", showFunctions);
showFunctions();
showPromotion();

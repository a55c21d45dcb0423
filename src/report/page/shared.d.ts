// What the scripts that `tsconfig.json` checks use of those that it does not.

type Count = number | null | undefined;
type Child = Node | string | null;
type Children = Child | Child[];
type Attributes = Record<
  string,
  string | number | ((event: Event) => void) | null
>;
type Query = Record<string, string | number | null>;

interface TableColumn {
  heading: Child;
  isText: boolean;
}

interface View {
  title: string;
  content: Children[];
}

interface NameForms {
  name: string;
  short: string;
  bare?: string;
}

interface RunFunction extends NameForms {
  number: number;
  binary: number;
  isStub?: boolean;
  hits: Count;
  samples: Count;
  selfCost: Count;
  inclusiveCost: Count;
}

interface RunThread {
  pid: number;
  tid: number;
  name: string | null;
  samples: Count;
  cost: Count;
  wait: Count;
}

interface Traffic {
  executions: Count;
  cost: Count;
}

interface Block extends Traffic {
  edges: { executions: Count }[];
  instructions: { address: bigint; amount: Count; cost: Count }[];
}

interface SourceLine {
  path: string;
  binary: number | null;
  line: number | null;
  text: string | null;
  selfCost: number;
  ownCost: Count;
  inclusiveCost: Count;
  ownWait?: Count;
  spentIn: [string, number] | null;
  waitedIn?: [string, number] | null;
}

interface Finding {
  rank: number;
  kind: string;
  binary: number | null;
  path: string | null;
  line: number | null;
  text: string | null;
  owner: number | null;
  address: string | null;
  saving: number;
  detail: string;
  remedy: string;
}

interface Frame {
  owner: RunFunction | null;
  isInlined: boolean;
  parent: Frame | null;
  children: Frame[];
  selfCost: number;
  cost: number;
  line?: SourceLine;
  callingLine?: SourceLine;
}

interface Member {
  frame: Frame;
  cost: number;
  callee?: Frame | null;
}

// dom.js
declare function byId(id: string): HTMLElement;
declare function html(
  tag: string,
  attributes: Attributes,
  ...children: Children[]
): Element;
declare const svg: typeof html;
declare function note(...children: Children[]): Element;
declare function withCode(sentence: string): Child[];
declare function section(title: string, ...children: Children[]): Element;
declare function drawTable(columns: TableColumn[], rows: Children[][]): Element;
declare function textColumn(heading: Child): TableColumn;
declare function numberColumn(heading: Child): TableColumn;

// format.js
declare const HEAT_DECADES: number;
declare function formatTime(nanoseconds: Count): string;
declare function formatPercent(part: Count, whole: Count): string;
declare function isPositive(count: Count): boolean;
declare function capitalized(text: string): string;
declare function fileName(path: string): string;
declare function plural(count: number, noun: string): string;
declare function sumOf<T>(items: T[], amountOf: (item: T) => Count): number;
declare function ranked<T>(
  items: Iterable<T>,
  amountOf: (item: T) => Count,
): T[];
declare function heatColor(share: number): string;
declare function waitColor(share: number): string;

// data.js
declare const data: {
  folder: string;
  profile: {
    unit: string;
    wholeCost: number;
    samples: Count;
    wholeWait: Count;
    waitForCpu: Count;
    idleWait: Count;
    hasPlainSamples: boolean;
    countsExecutions: boolean;
    lineCaveats: string[];
    whyNoLines: string;
  };
  binaries: { path: string; cost: Count }[];
  elsewhere: { number: number; cost: Count }[];
  threads: RunThread[];
  functions: RunFunction[];
  calls: (Traffic & { sites: Traffic[] })[];
  hasSamples: boolean;
  findings: Finding[] | null;
  files: object[] | null;
  lines: SourceLine[];
  sources: Map<string, { isOwn: boolean }>;
};
declare function unpack<T>(id: string): Promise<T>;
declare function parseAddress(text: string | null): bigint | null;
declare function loadCode(owner: RunFunction): Promise<Block[] | null>;

// route.js
declare const FILTERS: string[];
declare const route: { view: string; query: URLSearchParams };
declare function readRoute(): void;
declare function urlOf(view: string, query?: Query): string;
declare function urlWith(changes: Query): string;
declare function stateLink(
  changes: Query,
  attributes: Attributes,
  ...children: Children[]
): Element;
declare function routeNumber(name: string): number | null;
declare function chosenBinary(): number | null;
declare function passesFilter(item: { binary: number | null }): boolean;

// parts.js
declare function costHeading(): string;
declare function formatCost(cost: Count): string;
declare function functionLink(
  target: RunFunction | string,
  at?: bigint | null,
): Element;
declare function lineLink(
  path: string,
  line: number | null,
  binary?: number | null,
  at?: bigint | null,
): Element;
declare function missing(sentence: string, command: string): Element;
declare function warnings(caveats: string[]): Element[];
declare function switchLinks(
  name: string,
  choices: [string | null, string][],
  resets?: Query,
): Element;
declare function pagedTable<T>(
  columns: TableColumn[],
  items: T[],
  cellsOf: (item: T) => Children[],
): Element[];
declare function firstFew<T>(
  name: string,
  items: T[],
  count: number,
): [T[], Element | null];

// Draws the report. A model's text enters the page only through text nodes.
"use strict";

const report = JSON.parse(document.getElementById("report").textContent);

// ---- Elements and numbers

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const card = (title, ...children) =>
  html("section", { class: "card" }, html("h2", {}, title), ...children);
const note = (text) => html("p", { class: "faint" }, text);
const cell = (style, ...children) => html("td", { class: style }, ...children);
const row = (...cells) => html("tr", {}, cells);
const table = (rows) => html("div", { class: "scroll" }, html("table", {}, rows));
const bar = (part, whole) =>
  html("div", {}, part > 0 && html("div", { class: "bar", style: `width:${100 * part / whole}%` }));

function scaled(count, unit) {
  let power = 0;
  for (; count >= 999.5 && power < 5; power++) count /= 1000;
  return `${Number(count.toPrecision(3))} ${["", ..."kMGTP"][power]}${unit}`.trim();
}

const bytes = (count) => scaled(count, "B");
const flops = (count) => scaled(count, "FLOP");
const time = (ms) =>
  ms && ms < 1 ? `${Number((1000 * ms).toPrecision(3))} µs` : `${Number(ms.toPrecision(3))} ms`;
const percent = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const commas = (parts) => parts.filter(Boolean).join(", ");
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const typeOf = ({ type, shape }) =>
  shape ? `${type}[${shape.map((extent) => extent ?? "?").join(", ")}]` : type;

// ---- The model

function heading() {
  const opsets = report.opsets.map(({ domain, version }) => `${domain} ${version}`);
  const target = report.target && `compiled for ${report.isa ?? (report.parts ? "several parts" : "OpenCL")}`;
  const device = report.profile?.device && `profiled on ${report.profile.device}`;
  const facts = [counted(report.nodes, "node"), ...opsets, target, device];
  return html("header", {}, html("h1", {}, report.model), note(facts.filter(Boolean).join(" · ")));
}

function figures(set) {
  const figure = (name, value, remark) =>
    html("div", { class: "card" }, html("span", { class: "faint" }, name), html("b", {}, value),
      html("span", { class: "faint" }, remark));
  const workspace = set && [
    set.scratch_bytes && `plus ${bytes(set.scratch_bytes)} per thread`,
    set.uses_pool && "plus a pool",
    report.dimensions.length && "max_workspace_bytes" in set &&
      `${bytes(set.max_workspace_bytes)} at the bounds`,
  ];
  const { profile } = report;
  return html("div", { class: "figures" },
    figure("Parameters", scaled(report.parameters, ""), `${bytes(report.parameter_bytes)} in the model`),
    "flops" in report && figure("Arithmetic", flops(report.flops),
      report.flops_depend_on_data ? "a guess, since data decide"
        : `${scaled(report.multiply_adds, "")} multiply-adds`),
    set && [
      figure("Kernels", `${set.kernels}`, `${set.distinct_kernels} distinct, ${flops(set.flops)}`),
      figure("Packed weights", bytes(report.weights_bytes),
        report.weights_embedded ? "embedded" : "in a file"),
      figure("Workspace", bytes(set.workspace_bytes), commas(workspace)),
      set.ms && figure("Median time", time(profile.median_ms ?? set.ms), commas([
        profile.threads && counted(profile.threads, "thread"), `${time(set.ms)} in kernels`])),
    ]);
}

function ports() {
  const range = ({ min, max, assumed }) => assumed === undefined ? ""
    : `${max === null ? "any size" : `${min} to ${max}`}; taken as ${assumed} here`;
  const title = (text) => row(html("td", { colspan: 2 }, html("h3", {}, text)));
  const list = (items, describe) =>
    items.map((it) => row(cell("code", it.name), cell("code faint", describe(it))));
  const portType = (port) => typeOf(port) + (port.state ? ", state" : "");
  const { properties, ...fields } = report.metadata;
  const brief = (text) => text.length > 80 ? `${text.slice(0, 80)}…` : text;
  const metadata = [...Object.entries(fields), ...properties.map((it) => [it.key, it.value])]
    .filter(([, value]) => value).map(([name, value]) => ({ name: brief(name), value }));
  return card("Interface", table([
    report.dimensions.length ? [title("Symbolic dimensions"), ...list(report.dimensions, range)] : [],
    [title("Inputs"), ...list(report.inputs, portType)],
    [title("Outputs"), ...list(report.outputs, portType)],
    metadata.length ? [title("Metadata"), ...list(metadata, (it) => brief(`${it.value}`))] : [],
  ].flat()));
}

function operators() {
  const sorted = [...report.operators].sort(
    (a, b) => a.supported - b.supported || (b.flops ?? 0) - (a.flops ?? 0));
  return card("Operators", table(sorted.map((it) => row(
    cell(it.supported ? "code" : "code bad", it.name),
    cell("number", `× ${it.count}`),
    it.supported
      ? [cell("number faint", it.flops ? flops(it.flops) : ""), cell("share", bar(it.flops, report.flops))]
      : html("td", { class: "bad", colspan: 2, title: `first ${it.first_node}` }, "unsupported")))));
}

// ---- One set of kernels

const isControl = (step) => step.kind !== "kernel" && step.kind !== "host";

function titleOf(step) {
  const prefixes = { if: "", loop: "", end: "end of ", host: "host reads for " };
  if (step.kind === "else") return "else";
  return step.name ?? prefixes[step.kind] + (step.nodes.at(-1) ?? step.kind);
}

// What the views of a set share: its cost measure, its nesting, and the chosen step.
function newView(set) {
  const view = {
    set,
    cost: (step) => (set.ms ? step.ms : step.flops) ?? 0,
    showCost: set.ms ? time : flops,
    total: set.ms ?? set.flops,
    depths: [],
    writers: set.tensors.map(() => []),
    readers: set.tensors.map(() => []),
    listeners: [],
    choose(index, scrolls) {
      view.chosen = index;
      for (const listener of view.listeners) listener(index, scrolls);
    },
    // Highlights an element while `test` holds for the chosen step.
    marked(element, test) {
      view.listeners.push((index) => element.classList.toggle("chosen", test(index)));
      return element;
    },
    touches: (index, tensor) =>
      set.steps[index].reads.includes(tensor) || set.steps[index].writes.includes(tensor),
    link: (index) => html("button", { class: "link code", onclick: () => view.choose(index, "center") },
      titleOf(set.steps[index])),
  };
  let depth = 0;
  set.steps.forEach((step, index) => {
    if (step.kind === "else" || step.kind === "end") depth--;
    view.depths.push(depth);
    if (isControl(step) && step.kind !== "end") depth++;
    for (const tensor of step.writes) view.writers[tensor].push(index);
    for (const tensor of step.reads) view.readers[tensor].push(index);
  });
  view.peak = largest(set.steps.map(view.cost));
  view.isInner = (index) => view.depths[index] > 0 || isControl(set.steps[index]);
  view.ranking = [...set.steps.keys()].filter((index) => view.cost(set.steps[index]) > 0)
    .sort((a, b) => view.cost(set.steps[b]) - view.cost(set.steps[a]));
  return view;
}

// Kernels that share their code, as a network's repeated layers do, are ranked as one.
function heaviest(view) {
  const { set } = view;
  const groups = new Map();
  for (const index of view.ranking) {
    const step = set.steps[index];
    if (!groups.has(step.function)) groups.set(step.function, { index, count: 0, cost: 0 });
    groups.get(step.function).count++;
    groups.get(step.function).cost += view.cost(step);
  }
  const ranked = [...groups.values()].sort((a, b) => b.cost - a.cost);
  return card(set.ms ? "Where the time goes" : "Where the arithmetic is",
    table(ranked.map(({ index, count, cost }) => row(
      cell("", view.link(index), count > 1 && html("span", { class: "faint" }, ` ×\u00a0${count}`)),
      cell("number faint", view.showCost(cost)),
      cell("number", percent(cost, view.total)),
      html("td", { width: 50 }, bar(cost, ranked[0].cost))))));
}

// A chart with the steps of a run along x. `draw` gets the functions that place a step and a value.
function chart(view, height, top, showValue, draw) {
  const width = Math.max(document.querySelector("main").clientWidth - 74, 600);
  const [left, above, below] = [76, 8, 18];
  const { steps } = view.set;
  const x = (index) => left + (width - left) * index / steps.length;
  const y = (value) => above + (height - above - below) * (1 - value / (top || 1));
  const every = Math.ceil(56 * steps.length / width);
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img" },
    steps.map((step, index) => [
      view.marked(svg("rect", {
        class: view.isInner(index) ? "column inner" : "column",
        x: x(index), y: above, width: x(1) - x(0), height: y(0) - above,
        onclick: () => view.choose(index, "center"),
      }, svg("title", {}, `${titleOf(step)}: ${view.showCost(view.cost(step))}`)), (it) => it === index),
      index % every === 0 &&
        svg("text", { x: x(index + 0.5), y: height - 4, "text-anchor": "middle" }, index),
    ]),
    (top ? [0, top / 2, top] : [0]).map((value) => [
      svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, showValue(value)),
    ]),
    draw(x, y));
}

// State is left out, since a cache would dwarf the rest.
function memoryPlan(view) {
  const { tensors, workspace_bytes, uses_pool, state_offset, state_bytes = 0 } = view.set;
  const top = workspace_bytes - state_bytes;
  const box = (tensor, number, x, y) => {
    const offset = tensor.offset - (tensor.offset >= state_offset ? state_bytes : 0);
    return view.marked(svg("rect", {
      class: tensor.role === "intermediate" ? "buffer" : "buffer port",
      x: x(tensor.first_step), width: x(tensor.last_step + 1) - x(tensor.first_step),
      y: y(offset + tensor.bytes), height: Math.max(y(0) - y(tensor.bytes), 0.5),
      onclick: () => view.choose(view.writers[number][0] ?? view.readers[number][0], "center"),
    }, svg("title", {}, `${typeOf(tensor)}, ${placeOf(tensor)}`)), (it) => view.touches(it, number));
  };
  const hidden = commas([
    state_bytes && `${bytes(state_bytes)} of state`,
    uses_pool && "the pool's tensors, whose sizes data decide",
  ]);
  return [
    html("h2", {}, "Memory plan"),
    note((top ? "Each box is a tensor: the steps in which it is live, and its place in the " +
      "workspace. The chosen step's are orange, and inputs and outputs green."
      : "No tensor needs a place in the workspace.") + (hidden && ` Not shown: ${hidden}.`)),
    top > 0 && html("div", { class: "frame" }, chart(view, 240, top, bytes, (x, y) =>
      tensors.map((tensor, number) => tensor.bytes > 0 && box(tensor, number, x, y)))),
  ];
}

function timeline(view) {
  const { set } = view;
  const costs = chart(view, 130, view.peak, view.showCost, (x, y) =>
    set.steps.map((step, index) => svg("rect", {
      class: "cost", x: x(index + 0.1), width: x(0.8) - x(0),
      y: y(view.cost(step)), height: y(0) - y(view.cost(step)),
    })));
  return card(set.ms ? "Time of each step" : "Arithmetic of each step",
    !report.profile && note("For times, pass the output of dnnc bench --profile --json with --profile."),
    html("div", { class: "frame" }, costs), memoryPlan(view));
}

function placeOf(tensor) {
  if (tensor.place === "caller") return "in the caller's memory";
  if (tensor.place === "state") return "kept in the context between runs";
  if (tensor.place === "pool") return "in the pool";
  return `${bytes(tensor.bytes)} at offset ${tensor.offset}`;
}

// The graph has a row for each step, each input above its first reader and each output below its
// last writer.
function graphRows({ set, writers, readers }) {
  return set.steps.flatMap((step, index) => [
    ...step.reads.filter((it) => set.tensors[it].role === "input" && readers[it][0] === index)
      .map((it) => ({ port: set.tensors[it], reads: [], writes: [it] })),
    { index, isKernel: step.kind === "kernel", reads: step.reads, writes: step.writes },
    ...step.writes.filter((it) => set.tensors[it].role === "output" && writers[it].at(-1) === index)
      .map((it) => ({ port: set.tensors[it], reads: [it], writes: [] })),
  ]);
}

// A wire joins the rows that use a tensor. It breaks where the next use is far away, or else a
// decoder's caches would take a lane each.
function layWires(rows) {
  const FAR = 40;
  const wires = [];
  const latest = new Map();
  rows.forEach((it, position) => {
    it.wires = [...new Set([...it.writes, ...it.reads])].map((tensor) => {
      let wire = latest.get(tensor);
      if (!wire || position - wire.rows.at(-1) > FAR) {
        if (wire) wire.goesOn = true;
        wire = { tensor, rows: [], resumes: Boolean(wire) };
        wires.push(wire);
        latest.set(tensor, wire);
      }
      wire.rows.push(position);
      return wire;
    });
  });
  return wires;
}

// A result takes over a lane that ends at its row if it can, so that a chain is a straight line.
function assignLanes(rows) {
  const busyUntil = [];
  const freeLane = (position) => {
    const lane = busyUntil.findIndex((last) => last <= position);
    return lane < 0 ? busyUntil.length : lane;
  };
  rows.forEach((it, position) => {
    for (const wire of it.wires.filter((each) => each.rows[0] === position)) {
      wire.lane = freeLane(position);
      busyUntil[wire.lane] = Math.max(wire.rows.at(-1), position + 0.5);
    }
    const result = it.writes.length ? it.wires[0] : null;
    // A kernel that writes a later piece of a concatenation stands beside its lane, and joins it.
    it.joins = it.isKernel && result?.rows[0] < position ? result : null;
    it.lane = result && !it.joins ? result.lane : freeLane(position);
  });
}

function drawEdges(view, rows, rowHeight) {
  const wires = layWires(rows);
  assignLanes(rows);
  const lanes = 1 + largest([...rows, ...wires].map((it) => it.lane));
  const gap = Math.min(16, 220 / lanes);
  const x = (lane) => 12 + gap * lane;
  const y = (position) => rowHeight * (position + 0.5);
  const bend = (fromLane, from, toLane, to) => {
    const [start, end, middle] = [x(fromLane), x(toLane), (y(from) + y(to)) / 2];
    return `M${start} ${y(from)}C${start} ${middle} ${end} ${middle} ${end} ${y(to)}`;
  };
  const stub = (position, direction) =>
    `M${x(rows[position].lane)} ${y(position)}l13 ${11 * direction}`;
  const paths = wires.map((wire) => {
    const [first, last] = [wire.rows[0], wire.rows.at(-1)];
    const reach = Math.min(0.8, (last - first) / 2);
    const links = wire.rows.map((position) => {
      const { lane, joins } = rows[position];
      if (position === last || (position > first && joins !== wire))
        return bend(wire.lane, position - reach, lane, position);
      return position > first && position + 1 === last
        ? bend(lane, position, rows[last].lane, last)
        : bend(lane, position, wire.lane, position + reach);
    });
    const stubs = (wire.resumes ? stub(first, -1) : "") + (wire.goesOn ? stub(last, 1) : "");
    const line = links.join("") + bend(wire.lane, first + reach, wire.lane, last - reach);
    return view.marked(
      svg("g", {}, first < last && svg("path", { d: line }),
        stubs && svg("path", { class: "far", d: stubs })),
      (it) => view.touches(it, wire.tensor));
  });
  const dots = rows.map((it, position) => svg("circle", {
    class: it.port ? "port" : it.isKernel ? "" : "control", cx: x(it.lane), cy: y(position), r: 5,
  }));
  return svg("svg", { width: x(lanes) + 8, height: rowHeight * rows.length }, paths, dots);
}

function stepRow(view, index, indent) {
  const step = view.set.steps[index];
  const cost = view.cost(step);
  const element = html("div", {
    class: `row${view.isInner(index) ? " inner" : ""}${step.name ? "" : " control"}`,
    style: `padding-left:${indent}px`, title: [step.name && typeOf(step), ...step.nodes].filter(Boolean).join("\n"),
    onclick: () => view.choose(index),
  },
  html("span", { class: "code", style: `padding-left:${16 * view.depths[index]}px` }, titleOf(step)),
  html("span", { class: "code faint" }, step.name && typeOf(step)),
  html("span", { class: "number" }, cost > 0 && view.showCost(cost)),
  bar(cost, view.peak));
  view.listeners.push((chosen, scrolls) => {
    if (chosen === index && scrolls) element.scrollIntoView({ block: scrolls });
  });
  return view.marked(element, (it) => it === index);
}

function graph(view) {
  const rows = graphRows(view);
  const edges = drawEdges(view, rows, 24);
  const indent = Number(edges.getAttribute("width"));
  const elements = rows.map(({ port, index }) => !port ? stepRow(view, index, indent)
    : html("div", { class: "row port", style: `padding-left:${indent}px` },
      html("span", { class: "code" }, `${port.role} ${port.name}`),
      html("span", { class: "code" }, typeOf(port))));

  let matches = [];
  const status = html("span", { class: "faint" });
  const oninput = ({ target }) => {
    const wanted = target.value.toLowerCase();
    matches = [];
    rows.forEach(({ index }, position) => {
      const { textContent, title, classList } = elements[position];
      const found = `${textContent}\n${title}`.toLowerCase().includes(wanted);
      classList.toggle("dimmed", !found);
      if (found && index !== undefined) matches.push(index);
    });
    status.textContent = wanted ? `${counted(matches.length, "step")}; Enter goes to the next ` : "";
  };
  const findNext = ({ key }) => {
    if (key === "Enter" && matches.length)
      view.choose(matches.find((index) => index > view.chosen) ?? matches[0], "center");
  };
  const move = (event) => {
    const index = view.chosen + (event.key === "ArrowDown") - (event.key === "ArrowUp");
    if (index === view.chosen || !view.set.steps[index]) return;
    event.preventDefault();
    view.choose(index, "nearest");
  };
  return html("section", { class: "card" },
    html("div", { class: "toolbar" }, html("h2", {}, "Fused graph"), html("span", {}, status,
      html("input", { type: "search", placeholder: "Find a kernel or a node", oninput, onkeydown: findNext }))),
    note("Data flow downwards. A dotted stub stands for a long edge; choose its step to follow it."),
    html("div", { class: "frame", tabindex: 0, onkeydown: move },
      html("div", { class: "graph" }, elements, edges)));
}

function stepFacts(view, step) {
  const peak = report.profile?.peak_gflops;
  const sharers = view.set.steps.filter((it) => it.function === step.function).length;
  return [
    "ms" in step && ["time", `${time(step.ms)}, ${percent(step.ms, view.total)}`],
    step.gflops && ["speed", `${step.gflops} GFLOP/s${peak ? `, ${percent(step.gflops, peak)} of peak` : ""}`],
    step.gbytes_per_s && ["traffic", `${step.gbytes_per_s} GB/s`],
    ["arithmetic", flops(step.flops)],
    step.trips !== 1 && ["launches", `${step.trips} per run`],
    step.weight_bytes && ["weights", bytes(step.weight_bytes)],
    sharers > 1 && ["code", `${step.function}, shared by ${sharers}`],
  ].filter(Boolean);
}

function details(view) {
  const { set } = view;
  const panel = html("aside", { class: "card details" });
  const tensors = (title, numbers, word, others, index) => numbers.length ? [
    html("h3", {}, title),
    ...numbers.map((number) => {
      const tensor = set.tensors[number];
      return html("p", {},
        html("div", { class: "code" }, tensor.name !== null && `${tensor.name}: `, typeOf(tensor)),
        html("div", { class: "faint" }, placeOf(tensor)),
        others[number].filter((it) => it !== index).slice(0, 8)
          .map((it) => html("div", { class: "faint" }, word, view.link(it))));
    }),
  ] : [];
  view.listeners.push((index) => {
    const step = set.steps[index];
    panel.replaceChildren();
    fill(panel, {}, [
      html("h2", { class: "code" }, html("b", {}, titleOf(step))),
      note(`step ${index}${step.kind === "host" ? ": the host reads a size, or checks a value" : ""}`),
      step.name && html("table", {}, stepFacts(view, step).map(
        ([name, value]) => row(html("td", {}, name), cell("faint", value)))),
      step.nodes.length > 0 && html("h3", {}, "ONNX nodes"),
      step.nodes.map((node) => html("div", { class: "code" }, node)),
      tensors("Reads", step.reads, "from ", view.writers, index),
      tensors("Writes", step.writes, "for ", view.readers, index),
    ]);
  });
  return panel;
}

// ---- The page

function tabs(shown) {
  return report.kernel_sets.length > 1 && html("div", { class: "tabs" }, report.kernel_sets.map((set) =>
    html("button", { "aria-pressed": set === shown, onclick: () => show(set) },
      ("part" in set ? `Part ${set.part}. ` : "") +
      `Kernels for a ${set.machine.toUpperCase()}${set.ms ? " (profiled)" : ""}`)));
}

function show(set) {
  const view = set?.steps.length ? newView(set) : null;
  const main = document.querySelector("main");
  main.replaceChildren();
  fill(main, {}, [
    heading(),
    report.error !== null &&
      card("This model does not compile", html("pre", { class: "code bad" }, report.error)),
    set && tabs(set),
    figures(set),
    html("div", { class: "columns" }, ports(), operators(),
      view && html("div", { class: set.ms ? "timed" : "", style: "display:grid" }, heaviest(view))),
    view && html("div", { class: set.ms ? "timed" : "" }, timeline(view),
      html("div", { class: "explorer" }, graph(view), details(view))),
  ]);
  view?.choose(view.ranking[0] ?? 0);
}

document.title = `${report.model} · dnnc inspect`;
show(report.kernel_sets?.find((set) => set.ms) ?? report.kernel_sets?.[0]);

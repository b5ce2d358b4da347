const LINE_COLUMNS = [
  ["target", "target", "How the program was built"],
  ["verdict", "verdict", "A fault is known if it is in the kit's catalogue, and new if it is not"],
  ["compile", "compile", "The time to build, including JIT compilation"],
  ["run", "run", "The median of repeated runs ± half their interquartile range"],
  ["speedup", "speed-up", "The run time, compared with the baseline's"],
  ["note", "", ""],
];

function resultChip({ sign, style }, text) {
  return h("span", { class: "rl-result", "data-kind": style ?? "none", "data-sign": sign }, text);
}

function lineDetail({ faults, builds }) {
  const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
  const about = faults.map(({ title, name, description, report }) => h(
    "p",
    {},
    h("b", {}, `${title} ${name}. `),
    prose(description),
    " ",
    report && h("a", { href: report, target: "_blank", rel: "noopener noreferrer" }, "Its report in TVM's tracker"),
  ));
  const built = builds.flatMap(({ title, text, tone, meaning, facts, message }) => [
    h("b", {}, title),
    h(
      "div",
      {},
      h("span", { class: `rl-verdict ${tone}`, title: meaning }, text),
      " ",
      h("span", { class: "rl-facts" }, facts),
      message ? h("pre", { tabindex: 0 }, message) : null,
    ),
  ]);
  return h("div", { class: "rl-pair-detail" }, about, h("div", { class: "rl-builds" }, built));
}

/** One line and its detail, as a section of the table. `isOpen` holds the cells whose detail shows. */
function resultLine(model, line, isOpen) {
  const link = (label, help, action, index) => {
    return button(label, help, () => ask(model, action, { index }), { class: "rl-link", "data-part": action });
  };
  const detail = line.builds && h("tr", {}, h("td", { colspan: LINE_COLUMNS.length }, lineDetail(line)));
  const opener = h("button", { type: "button", class: "rl-opener", "data-part": "opener", disabled: !detail }, line.target);
  const setOpen = (open) => {
    isOpen[open ? "add" : "delete"](line.cell);
    opener.ariaExpanded = open;
    detail.hidden = !open;
  };
  if (detail) setOpen(isOpen.has(line.cell));
  const contents = {
    ...line,
    target: [opener, line.program ? link(line.program, "Show this program", "show_program", line.position) : null],
    verdict: [
      resultChip(line, line.verdict),
      line.reducible && link("Reduce", "Find the smallest program that fails in the same way", "reduce", line.cell),
    ],
  };
  const onclick = (event) => {
    const isSelecting = event.target !== opener && !getSelection().isCollapsed;
    if (detail && !isSelecting && !event.target.closest(".rl-link")) setOpen(detail.hidden);
  };
  const cells = LINE_COLUMNS.map(([name]) => h("td", { "data-column": name }, contents[name] || null));
  return h("tbody", {}, h("tr", { class: "rl-pair", "data-kind": line.style, onclick }, cells), detail);
}

function resultLines(model) {
  const headings = LINE_COLUMNS.map(([name, label, help]) => h("th", { scope: "col", title: help, "data-column": name }, label));
  const table = h("table", { "aria-label": "results" }, h("thead", {}, h("tr", {}, headings)));
  const element = h("div", { class: "rl-table rl-pairs" }, table);
  const isOpen = new Set();
  let drawn = [];
  let batch = null;

  // Only changed lines are drawn again, so that a message can be read while a run goes on.
  const draw = () => {
    const [lines, heading] = [model.get("lines"), model.get("heading")];
    if (batch !== heading.batch) {
      [batch, drawn] = [heading.batch, []];
      isOpen.clear();
    }
    element.hidden = !lines.length;
    element.classList.toggle("rl-alone", heading.targets?.length < 2);
    lines.forEach((line, at) => {
      if (drawn[at] === JSON.stringify(line)) return;
      if (line.program && line.cell !== JSON.parse(drawn[at] ?? "{}").cell) isOpen.add(line.cell);
      const [old, fresh] = [table.tBodies[at], resultLine(model, line, isOpen)];
      const focused = old?.querySelector(":focus")?.dataset.part;
      if (old) old.replaceWith(fresh);
      else table.append(fresh);
      if (focused) fresh.querySelector(`[data-part="${focused}"]`)?.focus({ preventScroll: true });
      drawn[at] = JSON.stringify(line);
    });
    for (const extra of [...table.tBodies].slice(lines.length)) extra.remove();
    drawn.length = lines.length;
  };
  for (const trait of ["heading", "lines"]) watch(model, trait, draw);
  return element;
}

function cellPart({ text, tone, meaning, link }) {
  if (link) return h("a", { href: link, target: "_blank", rel: "noopener noreferrer", title: meaning }, `${text} ↗`);
  return h("span", { class: tone && `rl-verdict ${tone}`, title: meaning }, text);
}

/** Redraws only the cells that changed, so that the focus, a click or a tooltip survives. */
function fillRow(row, cells) {
  Object.entries(cells).forEach(([name, parts], at) => {
    const cell = row.cells[at] ?? row.appendChild(h("td", { "data-column": name }));
    const json = JSON.stringify(parts);
    if (cell.json !== json) cell.replaceChildren(...parts.map(cellPart));
    cell.json = json;
  });
}

function findingRow(model) {
  const choose = ({ target, currentTarget: { number } }) => {
    if (!target.closest("a")) store(model, "chosen", model.get("chosen") === number ? 0 : number);
  };
  return h("tr", { tabindex: 0, onclick: choose, onkeydown: (event) => event.key === "Enter" && choose(event) });
}

function downloadButton([name, help, text]) {
  const save = () => downloadFile(name, text);
  const title = text ? help : "Available once the failure has been reproduced";
  return button(`↓ ${name}`, title, save, { disabled: !text, "aria-label": `download ${name}` });
}

/** Shows one of the finding's program, script and report, with a tab for each. */
function sourceView(sources) {
  const text = h("pre", { role: "region", "aria-label": "program", tabindex: 0 });
  const open = (at) => {
    tabs.forEach((tab, other) => (tab.ariaSelected = other === at));
    text.replaceChildren(...code(sources[at][1]));
    text.scrollTo(0, 0);
  };
  const tabs = sources.map(([name], at) => button(name, null, () => open(at), { role: "tab" }));
  open(0);
  return h("div", { class: "rl-sources" }, h("div", { role: "tablist" }, tabs), text);
}

function detailParts(model, { number, heading, opens_in: opensIn, sources, message, facts, files }) {
  const explore = () => ask(model, "explore", { number });
  return [
    h(
      "div",
      { class: "rl-row" },
      h("b", { class: "rl-gap rl-clipped", title: heading }, heading),
      button(`Open in ${opensIn}`, "Draw this program, ready to run again", explore, { class: "rl-primary" }),
      files.map(downloadButton),
      button("×", "Close", () => store(model, "chosen", 0), { "aria-label": "close the finding" }),
    ),
    sourceView(sources),
    h(
      "div",
      { role: "region", "aria-label": "message", tabindex: 0 },
      h("pre", {}, message),
      facts.map((fact) => h("p", {}, fact)),
    ),
  ];
}

function passTable(rows) {
  const headings = ["pass", "programs changed", "", "first seed"].map((label) => h("th", { scope: "col" }, label));
  const line = ({ name, share, counts, seed }) => {
    const bar = h("progress", { value: share, "aria-label": `share that ${name} changed` });
    return h("tr", {}, [name, counts, bar, seed ?? "none"].map((cell) => h("td", {}, cell)));
  };
  return h("table", { "aria-label": "programs that each pass changed" }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(line)));
}

function supportTable({ columns, rows }) {
  const headings = columns.map((label) => h("th", { scope: "col" }, label));
  const line = (cells) => h("tr", {}, cells.map((cell) => h("td", {}, cellPart(cell))));
  return h("table", { "aria-label": "operators that each TVM imports" }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(line)));
}

function render({ model, el }) {
  const tabs = h("div", { class: "rl-row rl-gap", role: "tablist" });
  const search = h("input", { type: "text", placeholder: "Search the findings", title: "Searches causes, messages and programs", "aria-label": "search" });
  search.addEventListener("input", () => store(model, "search", search.value));
  const shown = h("span", { class: "rl-shown", role: "status" });
  const headings = model.get("columns").map(([label, help]) => h("th", { scope: "col", title: help }, label));
  const [body, nothing] = [h("tbody"), h("p", { class: "rl-nothing" })];
  const table = h("table", { "aria-label": "findings" }, h("thead", {}, h("tr", {}, headings)), body);
  const details = h("div", { class: "rl-opened" });
  const [coverage, bugs] = [h("div", { class: "rl-covered", tabindex: 0 }), h("div", { class: "rl-bugs" })];
  const [baseline, passes] = [h("div", { class: "rl-compared", tabindex: 0 }), h("div", { class: "rl-fired", tabindex: 0 })];
  const support = h("div", { class: "rl-support", tabindex: 0 });
  const pages = {
    Findings: [search, shown, h("div", { class: "rl-table" }, table, nothing), details],
    Baseline: [baseline],
    Passes: [passes],
    Support: [support],
    Coverage: [coverage],
    "Kit bugs": [bugs],
  };
  mount(el, "findings", h("div", { class: "rl-row" }, tabs, shown, search), ...pages.Findings.slice(2), baseline, passes, support, coverage, bugs);

  const drawTabs = () => {
    const open = model.get("tab");
    if (tabs.textContent !== model.get("tabs").join("")) {
      const tab = (name) => button(name, null, () => store(model, "tab", name), { role: "tab", name });
      tabs.replaceChildren(...model.get("tabs").map(tab));
    }
    for (const tab of tabs.children) tab.ariaSelected = tab.name === open;
    for (const [name, parts] of Object.entries(pages)) parts.forEach((part) => (part.hidden = name !== open));
  };
  const drawRows = () => {
    const [rows, matches] = [model.get("rows"), model.get("matches")];
    while (body.rows.length > rows.length) body.deleteRow(-1);
    rows.forEach(({ number, cells }, at) => {
      const row = body.rows[at] ?? body.appendChild(findingRow(model));
      row.number = number;
      fillRow(row, cells);
      row.hidden = !matches.includes(number);
      row.ariaCurrent = number === model.get("chosen");
    });
    shown.textContent = matches.length < rows.length ? `${matches.length} of ${rows.length}` : "";
    nothing.textContent = matches.length ? "" : rows.length ? "No finding contains all of those words." : "No findings yet. Each distinct fault that the hunt finds gets a row here.";
  };
  for (const trait of ["tabs", "tab"]) watch(model, trait, drawTabs);
  for (const trait of ["rows", "matches", "chosen"]) watch(model, trait, drawRows);
  watch(model, "search", (words) => search.matches(":focus") || (search.value = words));
  watch(model, "details", (found) => {
    details.replaceChildren(...(found.number ? detailParts(model, found) : []));
    // The details shrink the table, so scroll to keep the selected row visible.
    const row = [...body.rows].find(({ number }) => number === found.number);
    const scroller = table.parentElement;
    if (row) scroller.scrollTop = Math.max(scroller.scrollTop, row.offsetTop + row.offsetHeight - scroller.clientHeight);
  });
  watch(model, "sections", (all) => {
    const lists = all.flatMap(([heading, lines]) => [h("b", {}, heading), h("ul", {}, lines.map((line) => h("li", {}, line)))]);
    const none = h("p", { class: "rl-nothing" }, "What was fixed, became slower or fails on the baseline too will be listed here.");
    baseline.replaceChildren(...(all.length ? lists : [none]));
  });
  watch(model, "passes", (rows) => passes.replaceChildren(passTable(rows)));
  watch(model, "support", (table) => support.replaceChildren(...(table.rows ? [supportTable(table)] : [])));
  watch(model, "coverage", (src) => {
    const waiting = h("p", { class: "rl-nothing" }, "The coverage plot appears once the store has programs.");
    coverage.replaceChildren(src ? h("img", { src, width: 1000, alt: "constructs and operators that the programs cover" }) : waiting);
  });
  watch(model, "kit_bugs", (all) => {
    const opened = [...bugs.querySelectorAll("details")].map((bug) => bug.open);
    bugs.replaceChildren(
      h("p", {}, "These are bugs in Relay Lab, not in TVM. Each one made the hunt skip the remaining builds of one program."),
      ...all.map(([line, trace], at) => h("details", { open: opened[at] }, h("summary", {}, line), h("pre", {}, trace))),
    );
  });
}

function tableRow(model, row, index, columns) {
  const cells = columns.map(({ name, numeric }) => {
    const text = row.cells[name];
    if (name === "program") {
      const show = () => ask(model, "show_program", { index: row.program });
      return h("td", {}, button(text, "Show this program", show, { class: "rl-link" }));
    }
    if (name === "verdict") {
      const reduce = row.tone === "fault" && button("Reduce", "Find the smallest program that fails in the same way", () => {
        ask(model, "reduce", { index });
      }, { class: "rl-link" });
      return h("td", { title: row.meaning }, h("span", { class: `rl-verdict ${row.tone}` }, text), reduce);
    }
    if (name === "note") {
      const more = row.details && h("details", {}, h("summary", {}, text), h("pre", {}, row.details));
      return h("td", { class: "rl-note" }, more || text);
    }
    if (name === "target") return h("td", { title: text }, h("div", { class: "rl-name rl-clipped" }, text));
    const emulated = name === "run" && row.emulated && "Measured under an emulator, so it says nothing about real hardware";
    return h("td", { class: numeric && "rl-number", title: emulated }, emulated ? h("i", {}, `(${text})`) : text);
  });
  return h("tr", { "data-tone": row.tone }, cells);
}

function render({ model, el }) {
  const title = h("b");
  const stale = button("Show the program for these results", "These results are for a different program from the one above", () => {
    ask(model, "show_program", { index: 0 });
  }, { class: "rl-link" });
  const progress = h("progress", { "aria-label": "progress of the run" });
  const status = h("span", { class: "rl-tally rl-clipped", role: "status" });
  const onlyFaults = h("input", { type: "checkbox" });
  onlyFaults.addEventListener("change", () => el.classList.toggle("only-faults", onlyFaults.checked));
  const filter = h("label", { title: "Hide the rows that show no fault" }, onlyFaults, "faults only");
  const fold = button("▾", "Hide or show the table", () => setOpen(!isOpen()), {
    "aria-label": "table",
  });
  const isOpen = () => fold.ariaExpanded === "true";
  const setOpen = (open) => Object.assign(fold, { ariaExpanded: open, textContent: open ? "▾" : "▸" });
  const baseline = h("select", { "aria-label": "baseline" });
  baseline.addEventListener("change", () => store(model, "baseline", baseline.value));
  const comparison = h("label", { title: "The target that speed-ups are relative to" }, "baseline", baseline);
  const enlarge = button("", "Switch between the graph and a full-sized table and plot", () => {
    store(model, "enlarged", !model.get("enlarged"));
  });
  const [head, body] = [h("thead"), h("tbody")];
  const plot = h("div", { class: "rl-plot", role: "img", "aria-label": "plot of the table's times" });

  mount(
    el,
    "results",
    h("div", { class: "rl-row" }, fold, title, stale, h("span", { class: "rl-gap" }), progress, status, comparison, filter, enlarge),
    h("div", { class: "rl-split" }, h("div", { class: "rl-table", tabindex: 0 }, h("table", {}, head, body)), plot),
  );

  let shownBatch = null;
  let shownRows = [];
  watch(model, "table", ({ batch, title: heading, columns, rows, targets, baseline: place }) => {
    el.hidden = !batch;
    if (!batch) return;
    if (batch !== shownBatch) {
      shownBatch = batch;
      title.textContent = title.title = heading;
      const headings = columns.map(({ label, help, numeric }) => {
        return h("th", { scope: "col", title: help, class: numeric && "rl-number" }, label);
      });
      head.replaceChildren(h("tr", {}, headings));
      body.replaceChildren();
      shownRows = [];
      baseline.replaceChildren(...targets.map((label) => h("option", { value: label }, label)));
      comparison.hidden = targets.length < 2;
      setOpen(true);
    }
    baseline.selectedIndex = place;
    // Draw only new and changed rows, to keep the scroll position and any expanded notes.
    rows.forEach((row, index) => {
      const json = JSON.stringify(row.cells);
      if (json === shownRows[index]) return;
      const element = tableRow(model, row, index, columns);
      if (index < shownRows.length) body.rows[index].replaceWith(element);
      else body.append(element);
      shownRows[index] = json;
    });
  });
  watch(model, "progress", ({ done, total, running, text }) => {
    progress.hidden = !running;
    if (running) Object.assign(progress, { max: total, value: done });
    status.textContent = status.title = text ?? "";
  });
  watch(model, "enlarged", (enlarged) => {
    el.classList.toggle("rl-enlarged", enlarged);
    enlarge.textContent = enlarged ? "Shrink" : "Enlarge";
    fold.hidden = enlarged;
    setOpen(true);
  });
  watch(model, "stale", (isStale) => (stale.hidden = !isStale));
  // This markup is safe: Matplotlib draws labels as outlines, not as text.
  watch(model, "plot", (svg) => (plot.innerHTML = svg));
}

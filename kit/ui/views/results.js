function tableRow(model, row, columns) {
  const cells = columns.map(({ name, numeric }) => {
    const text = row.cells[name];
    if (name === "program") {
      const show = () => ask(model, "show_program", { index: row.program });
      return h("td", {}, button(text, "Show this program", show, { class: "rl-link" }));
    }
    if (name === "verdict") {
      return h("td", { title: row.meaning }, h("span", { class: `rl-verdict ${row.tone}` }, text));
    }
    if (name === "note") {
      const more = row.details && h("details", {}, h("summary", {}, text), h("pre", {}, row.details));
      return h("td", { class: "rl-note" }, more || text);
    }
    return h("td", { class: numeric && "rl-number" }, text);
  });
  return h("tr", { "data-tone": row.tone }, cells);
}

function render({ model, el }) {
  const title = h("b");
  const stale = button("Not the program above: show it", "Go back to the program of these rows", () => {
    ask(model, "show_program", { index: 0 });
  }, { class: "rl-link" });
  const progress = h("progress", { "aria-label": "progress of the run" });
  const status = h("span", { class: "rl-tally", role: "status" });
  const onlyFaults = h("input", { type: "checkbox" });
  onlyFaults.addEventListener("change", () => el.classList.toggle("only-faults", onlyFaults.checked));
  const filter = h("label", { title: "Hide the rows that show no fault" }, onlyFaults, "faults only");
  const fold = button("▾", "Fold the table away, or bring it back", () => setOpen(!isOpen()), {
    "aria-label": "table",
  });
  const isOpen = () => fold.ariaExpanded === "true";
  const setOpen = (open) => Object.assign(fold, { ariaExpanded: open, textContent: open ? "▾" : "▸" });
  const [head, body] = [h("thead"), h("tbody")];
  const plot = h("div", { class: "rl-plot", role: "img", "aria-label": "plot of the table's times" });

  mount(
    el,
    "results",
    h("div", { class: "rl-row" }, fold, title, stale, h("span", { class: "rl-gap" }), progress, status, filter),
    h("div", { class: "rl-split" }, h("div", { class: "rl-table", tabindex: 0 }, h("table", {}, head, body)), plot),
  );

  let shownBatch = null;
  watch(model, "table", ({ batch, title: heading, columns, rows }) => {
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
      setOpen(true);
    }
    // Rows are only ever added, so what the user has opened or scrolled to stays as it is.
    body.append(...rows.slice(body.rows.length).map((row) => tableRow(model, row, columns)));
  });
  watch(model, "progress", ({ done, total, running, text }) => {
    progress.hidden = !running;
    if (running) Object.assign(progress, { max: total, value: done });
    status.textContent = text ?? "";
  });
  watch(model, "stale", (isStale) => (stale.hidden = !isStale));
  // Matplotlib's output, in which labels are outlines, not text.
  watch(model, "plot", (svg) => (plot.innerHTML = svg));
}

export default { render };

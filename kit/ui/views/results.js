const PLOT_MARGINS = 28;

function render({ model, el }) {
  const title = h("b");
  const stale = button("Show the program for these results", "These results are for a different program from the one above", () => {
    ask(model, "show_program", { index: 0 });
  }, { class: "rl-link" });
  const progress = h("progress", { "aria-label": "progress of the run" });
  const tally = h("span", { class: "rl-tally", role: "status" });
  const fold = button("", "Hide or show the table", () => setOpen(body.hidden), { "aria-label": "table" });
  const setOpen = (open) => {
    Object.assign(fold, { ariaExpanded: open, textContent: open ? "▾" : "▸" });
    body.hidden = !open;
  };
  const menu = (trait, label) => h("select", { "aria-label": label, onchange: ({ target }) => store(model, trait, target.value) });
  const offer = (select, labels) => select.replaceChildren(...labels.map((label) => h("option", { value: label }, label)));
  const [baseline, filter] = [menu("baseline", "baseline"), menu("filter", "programs to show")];
  const comparison = h("label", { title: "The target that speed-ups are relative to" }, "baseline", baseline);
  const showPlot = button("", "Switch between the graph and a plot of the times", () => {
    store(model, "plot_width", model.get("plot_width") ? 0 : el.clientWidth - PLOT_MARGINS);
  });
  const plot = h("div", { class: "rl-plot" });
  const body = h("div", { class: "rl-results-body" }, resultGrid(model), resultLines(model));
  const controls = h("span", { class: "rl-row rl-results-controls" }, filter, comparison, showPlot);

  mount(el, "results", h("div", { class: "rl-row" }, fold, title, stale, progress, tally, controls), body, plot);

  let shownBatch = null;
  const drawHeading = () => {
    const [heading, { starting, done, total }] = [model.get("heading"), model.get("progress")];
    el.hidden = !heading.batch;
    if (el.hidden) return;
    if (heading.batch !== shownBatch) {
      shownBatch = heading.batch;
      offer(baseline, heading.targets);
      offer(filter, heading.filters);
      comparison.hidden = heading.targets.length < 2;
      filter.hidden = !heading.filters.length;
      el.classList.toggle("rl-many", !filter.hidden);
      setOpen(true);
    }
    baseline.selectedIndex = heading.baseline;
    filter.value = model.get("filter");
    title.textContent = title.title = starting ?? heading.title;
    el.classList.toggle("rl-superseded", Boolean(starting));
    stale.hidden = Boolean(starting) || !model.get("stale");
    progress.hidden = !starting && !total;
    if (done) Object.assign(progress, { max: total, value: done });
    else progress.removeAttribute("value");
  };
  for (const trait of ["heading", "progress", "filter", "stale"]) watch(model, trait, drawHeading);
  watch(model, "tally", ({ scope, counts = [] }) => {
    const chips = counts.flatMap((count) => [" ", resultChip(count, count.text)]);
    tally.replaceChildren(scope ? `${scope}${counts.length ? ":" : ""}` : "", ...chips);
  });
  watch(model, "plot_width", (width) => {
    el.classList.toggle("rl-enlarged", width > 0);
    showPlot.textContent = width ? "Back to the graph" : "Plot";
    fold.hidden = width > 0;
    plot.hidden = !width;
    setOpen(true);
  });
  watch(model, "plot", ({ svg, absent = "Drawing the plot…" }) => {
    if (!svg) return plot.replaceChildren(h("p", { class: "rl-advice" }, absent));
    // This markup is safe: Matplotlib draws labels as outlines, not as text.
    plot.innerHTML = svg;
    Object.assign(plot.firstChild, { role: "img", ariaLabel: "plot of the table's times" });
  });
}

function render({ model, el }) {
  const save = (what, help) => button(what, help, () => ask(model, `save_${what}`), { "aria-label": `Save ${what}` });
  const files = h(
    "div",
    { class: "rl-row" },
    "Save",
    save("program", "Write the Relay text, with its inputs, to a new file"),
    save("picture", "Write the graph, folded as it is here, to a new SVG file"),
    save("table", "Write the results to a new CSV file"),
  );
  // Every view of the widget receives the code, but only the one that asked may copy it.
  let isWanted = false;
  const copy = button("Copy as code", "Copy Python that recreates this explorer", () => {
    isWanted = true;
    ask(model, "copy");
  });
  mount(el, "exports", files, copy);

  model.on("msg:custom", async ({ code: text }) => {
    if (!isWanted) return;
    isWanted = false;
    const is_copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    ask(model, "report_copy", { code: text, is_copied: Boolean(is_copied) });
  });
}

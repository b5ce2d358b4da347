function render({ model, el }) {
  const notice = h("span", { class: "rl-notice", role: "status" });
  const save = (what, help) => button(what, help, () => ask(model, `save_${what}`), { "aria-label": `Save ${what}` });
  const files = h(
    "div",
    { class: "rl-row" },
    "Save",
    save("program", "Write the Relay text, with its inputs, to a new file"),
    save("picture", "Write the graph, folded as it is here, to a new SVG file"),
    save("table", "Write the results to a new CSV file"),
  );
  mount(el, "exports", files, button("Copy as code", "Copy Python that recreates this explorer", () => ask(model, "copy")), notice);

  model.on("msg:custom", async ({ said, copy }) => {
    if (!copy) return notice.replaceChildren(said);
    const copied = await navigator.clipboard?.writeText(copy).then(() => true, () => false);
    const field = h("input", { readonly: true, value: copy, "aria-label": "code" });
    notice.replaceChildren(copied ? "Copied" : "Copy this:", field);
    if (!copied) field.select();
  });
}

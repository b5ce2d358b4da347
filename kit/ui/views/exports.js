function render({ model, el }) {
  const notice = h("span", { class: "rl-notice", role: "status" });
  const action = (label, help, name) => button(label, help, () => ask(model, name));
  const row = h(
    "div",
    { class: "rl-row" },
    action("Copy as code", "Copy a line of Python that recreates this explorer", "copy"),
    action("Save program", "Write the Relay text, with its inputs, to a new file", "save_program"),
    action("Save picture", "Write the graph, folded as it is here, to a new SVG file", "save_picture"),
    action("Save table", "Write the results to a new CSV file", "save_table"),
    notice,
  );
  mount(el, "exports", row);

  model.on("msg:custom", async ({ said, copy }) => {
    if (!copy) return notice.replaceChildren(said);
    const copied = await navigator.clipboard?.writeText(copy).then(() => true, () => false);
    const field = h("input", { readonly: true, value: copy, "aria-label": "code" });
    notice.replaceChildren(copied ? "Copied" : "Copy this:", field);
    if (!copied) field.select();
  });
}

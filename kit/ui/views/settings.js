function slider(control, change) {
  const { label, help, low, high, step, lowest_means } = control;
  const readout = h("span", { class: "rl-readout", "aria-hidden": "true" });
  const input = h("input", { type: "range", min: low, max: high, step, "aria-label": label });
  input.addEventListener("input", () => change(input.valueAsNumber));
  const show = (value) => {
    // A value from a cell may lie beyond the slider's usual reach.
    input.max = Math.max(high, value);
    input.value = value;
    readout.textContent = (value === low && lowest_means) || value;
  };
  return { element: h("label", { class: "rl-slider", title: help }, label, input, readout), show };
}

function choice(control, change) {
  const { element, show } = checkboxes(control.choices.map((name) => ({ name })), change);
  const legend = h("legend", {}, control.label);
  return { element: h("fieldset", { title: control.help }, legend, element), show };
}

function render({ model, el }) {
  const change = (name, value) => store(model, "values", { ...model.get("values"), [name]: value });

  const presets = h("select", { "aria-label": "preset", title: "Named settings to start from" });
  presets.addEventListener("change", () => ask(model, "choose_preset", { name: presets.value }));
  const seed = h("input", { type: "number", min: 0, required: true });
  seed.addEventListener("input", () => seed.validity.valid && change("seed", seed.valueAsNumber));
  const seedHelp = "The same seed and settings always give the same program";
  const top = h(
    "div",
    { class: "rl-row" },
    presets,
    h("label", { title: seedHelp }, "seed", seed),
    button("⟳", "Another seed, at random", () => ask(model, "reroll"), { "aria-label": "reroll" }),
  );

  const groups = new Map([["", h("div")]]);
  const shows = new Map();
  for (const control of model.get("controls")) {
    const make = control.choices ? choice : slider;
    const { element, show } = make(control, (value) => change(control.name, value));
    if (!groups.has(control.group)) {
      groups.set(control.group, h("details", {}, h("summary", {}, control.group)));
    }
    groups.get(control.group).append(element);
    shows.set(control.name, show);
  }
  mount(el, "settings", top, ...groups.values());

  watch(model, "values", (values) => {
    if (seed.valueAsNumber !== values.seed) seed.value = values.seed;
    shows.forEach((show, name) => show(values[name]));
  });
  watch(model, "presets", ({ names, chosen }) => {
    const custom = h("option", { hidden: true }, "Custom");
    presets.replaceChildren(custom, ...names.map((name) => h("option", { value: name }, name)));
    presets.value = chosen ?? "Custom";
  });
}

export default { render };

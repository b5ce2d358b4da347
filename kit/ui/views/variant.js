const AS_JSON = "JSON…";

function fillSelect(select, blank, helps) {
  const chosen = select.value;
  const options = Object.entries(helps).map(([name, title]) => h("option", { title }, name));
  select.replaceChildren(h("option", { value: "" }, blank), ...options);
  if (chosen in helps) select.value = chosen;
}

/** The form that derives a new target from a listed one, or from a TVM target in JSON. */
function variantForm(model) {
  const textBox = (placeholder) => h("input", { type: "text", placeholder, spellcheck: "false" });
  const base = h("select");
  const json = textBox(false);
  json.value = '{"kind": "llvm"}';
  const fields = {
    opt_level: h("select"),
    cpu: textBox("generic"),
    fast_math: h("input", { type: "checkbox" }),
    vm_mode: h("select"),
    pipeline: h("select"),
    passes: textBox("none"),
  };
  const name = textBox("from its options");
  const pass = h("select", { "aria-label": "add a pass", title: "This TVM's passes" });
  fillSelect(fields.vm_mode, "bytecode", { compiled: "Compile the VM's instructions with LLVM too" });
  pass.addEventListener("change", () => {
    fields.passes.value = [fields.passes.value.trim(), pass.value].filter(Boolean).join(", ");
    fields.passes.scrollLeft = fields.passes.scrollWidth;
    pass.value = "";
  });

  const field = (label, title, control, ...more) => {
    control.ariaLabel = label;
    return h("div", { class: "rl-field", title }, h("span", { "aria-hidden": "true" }, label), control, more);
  };
  const jsonField = field("JSON", "Any TVM target, as JSON", json);
  const start = () => (base.value === AS_JSON ? json.value : base.value);
  const describe = () => {
    jsonField.hidden = base.value !== AS_JSON;
    ask(model, "describe", { base: start() });
  };
  base.onchange = json.onchange = describe;

  const onsubmit = (event) => {
    event.preventDefault();
    const options = { base: start(), label: name.value.trim() || null };
    for (const [option, control] of Object.entries(fields)) {
      const value = control.type === "checkbox" ? control.checked : control.value.trim();
      if (value && !control.disabled) options[option] = option === "opt_level" ? Number(value) : value;
    }
    ask(model, "add_variant", options);
  };
  const add = h("button", { type: "submit", title: "Add this variant to the list, and tick it" }, "Add");
  const element = h(
    "form",
    { onsubmit, "aria-label": "new variant" },
    h("h4", {}, "New variant"),
    field("from", "The target to start from", base),
    jsonField,
    field("opt level", "PassContext's opt_level on relay-* targets, and LLVM's on others", fields.opt_level),
    field("CPU", "LLVM's name for a CPU, such as skylake, or native", fields.cpu),
    field("fast-math", "Allow LLVM optimisations that break IEEE floating-point rules", fields.fast_math),
    field("VM mode", "How Relax's virtual machine executes", fields.vm_mode),
    field("pipeline", "One of this TVM's named pipelines", fields.pipeline),
    field("passes", "Passes to run before the build, in this order", fields.passes, pass),
    field("name", "The variant's name in the results table", name, add),
  );

  watch(model, "groups", (groups) => {
    const names = groups.flatMap(({ targets }) => targets.filter((target) => target.is_base).map((target) => target.name));
    const chosen = base.value || names[0];
    base.replaceChildren(...[...names, AS_JSON].map((choice) => h("option", {}, choice)));
    base.value = chosen;
  });
  watch(model, "offer", ({ options = [], opt_levels = [], passes, pipelines = {} }) => {
    for (const [option, control] of Object.entries(fields)) control.disabled = !options.includes(option);
    fillSelect(fields.opt_level, "default", Object.fromEntries(opt_levels.map((level) => [level, false])));
    fillSelect(fields.pipeline, passes ? "none" : "asking TVM…", pipelines);
    fillSelect(pass, "add", passes ?? {});
    fields.pipeline.disabled ||= !Object.keys(pipelines).length;
    pass.disabled = !passes;
  });
  return { element, describe };
}

/** A tick box for one name in a trait that holds a list of names. */
function member(model, trait, name, disabled = false) {
  const onchange = ({ target }) => {
    const others = model.get(trait).filter((other) => other !== name);
    store(model, trait, target.checked ? [...others, name] : others);
  };
  const checked = model.get(trait).includes(name);
  return h("input", { type: "checkbox", name: trait, value: name, "aria-label": name, checked, disabled, onchange });
}

function listed(box, name, help, ...more) {
  const about = h("span", { class: "rl-about rl-clipped" }, help);
  return h("div", { class: "rl-row" }, h("label", { title: help }, box, h("span", { class: "rl-clipped" }, name), about), more);
}

function targetGroup(model, { name, targets, unavailable, install }, offerInstall) {
  const reason = (text) => `Unavailable: ${text.replaceAll("`", "")}`;
  const rows = targets.map((target) => {
    const box = member(model, "ticked", target.name, Boolean(target.unavailable));
    return listed(box, target.name, target.unavailable && !unavailable ? reason(target.unavailable) : target.help);
  });
  const why = unavailable && reason(unavailable);
  const heading = h(
    "div",
    { class: "rl-row" },
    h("h4", {}, name),
    h("span", { class: "rl-about" }, why),
    install && offerInstall(install),
  );
  return h("section", { "aria-label": name }, heading, rows);
}

/** A dialog over the graph, with every target, the TVM versions and the variant form. */
function targetSheet(model, close) {
  const install = installStrip(model);
  const form = variantForm(model);
  const [groups, versions] = [h("div"), h("div", { class: "rl-versions" })];
  const python = h("input", { type: "text", required: true, placeholder: "path to its Python", "aria-label": "your own" });
  const addOwn = (event) => {
    event.preventDefault();
    ask(model, "install", { name: python.value.trim() });
  };
  const own = h(
    "form",
    { class: "rl-field", onsubmit: addOwn, title: "Add a TVM that you built, by the path of the Python that imports it" },
    "your own",
    python,
    h("button", { type: "submit", "aria-label": "add your own" }, "Add"),
  );
  const heading = h(
    "div",
    { class: "rl-row" },
    h("h4", { class: "rl-gap" }, "TVM versions, side by side"),
    button("Done", "Go back to the graph (Escape)", close),
  );
  const element = h(
    "div",
    { class: "rl-sheet", role: "dialog", "aria-label": "all targets", hidden: true, tabindex: -1 },
    groups,
    h("div", {}, heading, versions, own, form.element),
    install.element,
  );
  element.addEventListener("keydown", ({ key }) => key === "Escape" && close());

  watch(model, "groups", (all) => groups.replaceChildren(...all.map((group) => targetGroup(model, group, install.offer))));
  watch(model, "versions", (all) => {
    const row = (version) => {
      return listed(member(model, "tvm", version.name, version.missing), version.name, version.help, version.missing && install.offer(version));
    };
    versions.replaceChildren(...all.map(row));
  });
  model.on("change:tvm", () => element.hidden || form.describe());
  return { element, describe: form.describe };
}

function render({ model, el }) {
  const setOpen = (open) => {
    sheet.element.hidden = !open;
    opener.ariaExpanded = open;
    (open ? sheet.element : opener).focus({ preventScroll: true });
    if (open) sheet.describe();
  };
  const sheet = targetSheet(model, () => setOpen(false));
  const help = "Every target, TVM versions, and options such as opt level and passes";
  const opener = button("All targets…", help, () => setOpen(sheet.element.hidden), { "aria-expanded": "false" });
  const versions = h("span", { class: "rl-about rl-clipped" });
  const shortlist = h("div", { class: "rl-checks" });
  const keep = h("input", { type: "checkbox", onchange: () => store(model, "for_targets", keep.checked) });
  const keepHelp = "Generate only programs that every ticked target supports";
  const overrides = h("div", { class: "rl-overrides", role: "status" });
  const summary = h(
    "div",
    { class: "rl-chosen" },
    h("div", { class: "rl-row" }, versions, opener),
    shortlist,
    h("label", { title: keepHelp }, keep, "use only supported features"),
    overrides,
  );
  mount(el, "targets", summary, sheet.element);

  const tick = (trait, names) => {
    for (const box of el.querySelectorAll(`input[name="${trait}"]`)) box.checked = names.includes(box.value);
  };
  const everTicked = new Set();
  watch(model, "ticked", (names) => {
    // A target stays in the short list once it has been ticked.
    for (const name of names.filter((ticked) => !everTicked.has(ticked))) {
      everTicked.add(name);
      shortlist.append(h("label", { title: name }, member(model, "ticked", name), h("span", { class: "rl-clipped" }, name)));
    }
    tick("ticked", names);
  });
  watch(model, "tvm", (names) => {
    tick("tvm", names);
    versions.textContent = versions.title = `TVM ${names.join(", ")}`;
  });
  watch(model, "for_targets", (on) => (keep.checked = on));
  watch(model, "overrides", (text) => (overrides.textContent = text));
}

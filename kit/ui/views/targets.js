/** A tick box for one name in a trait that holds a list of names. */
function member(model, trait, name, disabled = false) {
  const onchange = ({ target }) => {
    const others = model.get(trait).filter((other) => other !== name);
    store(model, trait, target.checked ? [...others, name] : others);
  };
  const checked = model.get(trait).includes(name);
  return h("input", { type: "checkbox", name: trait, value: name, "aria-label": name, checked, disabled: disabled && !checked, onchange });
}

function listed(box, name, help, ...more) {
  return h("div", { class: "rl-row" }, h("label", {}, box, h("span", {}, name), h("span", { class: "rl-about" }, help)), more);
}

function variantButtons(model, { name, is_editable }) {
  return [
    is_editable && button("Edit", "Change it in the form", () => ask(model, "edit_variant", { name }), { "aria-label": `edit ${name}` }),
    button("Remove", "Take it off the list", () => ask(model, "remove_variant", { name }), { "aria-label": `remove ${name}` }),
  ];
}

/** Says which pair of a target and a TVM cannot run. The sheet has room for the reason too. */
function briefRefusal({ name, tvm, reason }) {
  return h("div", { class: "rl-row", title: `${name}: ${reason}` }, h("b", { class: "rl-clipped" }, name), h("span", {}, `cannot run on ${tvm}`));
}

function fullRefusal({ tvm, reason }) {
  return h("div", {}, h("b", {}, `Cannot run on ${tvm}: `), reason.replaceAll("`", ""));
}

function targetGroup(model, { name, targets, unavailable, install }, offerInstall) {
  const reason = (text) => `Unavailable: ${text.replaceAll("`", "")}`;
  const rows = targets.flatMap((target) => {
    const box = member(model, "ticked", target.name, Boolean(target.unavailable));
    const help = target.unavailable && !unavailable ? reason(target.unavailable) : target.help;
    const row = listed(box, target.name, help, ...(target.is_variant ? variantButtons(model, target) : []));
    return [row, h("div", { class: "rl-refused", "data-target": target.name })];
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
    h("h4", { class: "rl-gap rl-clipped" }, "Each ticked target runs on each ticked TVM"),
    button("Done", "Go back to the graph (Escape)", close),
  );
  const element = h(
    "div",
    { class: "rl-sheet", role: "dialog", "aria-label": "all targets", hidden: true, tabindex: -1 },
    heading,
    h("div", { class: "rl-lists" }, groups, h("div", {}, h("h4", {}, "TVM versions"), versions, own, form.element)),
    install.element,
  );
  element.addEventListener("keydown", ({ key }) => key === "Escape" && close());

  const showRefusals = () => {
    for (const note of groups.querySelectorAll(".rl-refused")) {
      note.replaceChildren(...model.get("refusals").filter(({ name }) => name === note.dataset.target).map(fullRefusal));
    }
  };
  watch(model, "groups", (all) => {
    // Removing a variant removes the button that has the focus, and Escape must still work.
    if (groups.contains(document.activeElement)) element.focus({ preventScroll: true });
    const known = new Set([...groups.querySelectorAll("input")].map((box) => box.value));
    groups.replaceChildren(...all.map((group) => targetGroup(model, group, install.offer)));
    showRefusals();
    if (known.size) [...groups.querySelectorAll("input")].find((box) => !known.has(box.value))?.closest("section").scrollIntoView({ block: "nearest" });
  });
  watch(model, "refusals", showRefusals);
  watch(model, "versions", (all) => {
    const row = (version) => {
      return listed(member(model, "tvm", version.name, version.missing), version.name, version.help, version.missing && install.offer(version));
    };
    versions.replaceChildren(...all.map(row));
  });
  return { element, describe: form.describe };
}

function render({ model, el }) {
  const setOpen = (open) => {
    sheet.element.hidden = !open;
    opener.ariaExpanded = open;
    (open ? sheet.element : opener).focus({ preventScroll: true });
    if (!open) return;
    // In a single column, the sheet lies above its button.
    sheet.element.scrollIntoView({ block: "nearest" });
    sheet.describe();
  };
  const sheet = targetSheet(model, () => setOpen(false));
  const help = "Every target, TVM versions, and options such as opt level and passes";
  const opener = button("All targets…", help, () => setOpen(sheet.element.hidden), { "aria-expanded": "false" });
  const versions = h("span", { class: "rl-about rl-clipped" });
  const shortlist = h("div", { class: "rl-checks" });
  const keep = h("input", { type: "checkbox", onchange: () => store(model, "for_targets", keep.checked) });
  const keepHelp = "Generate only programs that every ticked target supports";
  const overrides = h("div", { class: "rl-overrides", role: "status" });
  const refusals = h("div", { class: "rl-refused", role: "status" });
  const summary = h(
    "div",
    { class: "rl-chosen" },
    h("div", { class: "rl-row" }, versions, opener),
    shortlist,
    refusals,
    h("label", { title: keepHelp }, keep, "use only supported features"),
    overrides,
  );
  mount(el, "targets", summary, sheet.element);
  repeatOnLeaving(model, el, ["ticked", "tvm", "for_targets"]);

  const tick = (trait, names) => {
    for (const box of el.querySelectorAll(`input[name="${trait}"]`)) box.checked = names.includes(box.value);
  };
  const listTicked = () => {
    const listedNames = model.get("groups").flatMap(({ targets }) => targets.map((target) => target.name));
    // A target stays in the short list once it has been ticked, unless it is removed.
    for (const entry of [...shortlist.children]) if (!listedNames.includes(entry.title)) entry.remove();
    const shown = [...shortlist.children].map((entry) => entry.title);
    for (const name of model.get("ticked").filter((ticked) => !shown.includes(ticked))) {
      shortlist.append(h("label", { title: name }, member(model, "ticked", name), h("span", { class: "rl-clipped" }, name)));
    }
    tick("ticked", model.get("ticked"));
  };
  for (const trait of ["groups", "ticked"]) watch(model, trait, listTicked);
  watch(model, "refusals", (pairs) => refusals.replaceChildren(...pairs.map(briefRefusal)));
  watch(model, "tvm", (names) => {
    tick("tvm", names);
    versions.textContent = versions.title = `TVM ${names.join(", ")}`;
  });
  watch(model, "for_targets", (on) => (keep.checked = on));
  watch(model, "overrides", (text) => (overrides.textContent = text));
  watch(model, "overrides_in_full", (text) => (overrides.title = text));
}

const fact = (name, text) => h("div", { class: "rl-fact" }, h("span", {}, name), h("pre", {}, text));

function cycleTabs({ key, target, currentTarget }) {
  const tabs = [...currentTarget.children];
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const next = by && tabs.at((tabs.indexOf(target) + by) % tabs.length);
  next?.click();
  next?.focus();
}

function inspector(model, colour, refocus) {
  const element = h("div", { class: "rl-inspector", "aria-live": "polite" });
  watch(model, "inspection", ({ key, title, facts, line, foldable }) => {
    element.hidden = !title;
    if (!title) return element.replaceChildren();
    const close = () => {
      ask(model, "select", { key: "" });
      refocus();
    };
    const fold = () => {
      ask(model, "toggle", { key });
      refocus();
    };
    element.replaceChildren(
      h(
        "div",
        { class: "rl-row" },
        h("b", { class: "rl-gap" }, title),
        foldable && button(foldable, "Open this box, or fold it into one shape", fold),
        button("×", "Close", close, { "aria-label": "close" }),
      ),
      ...facts.map(([name, text]) => fact(name, name === "type" ? code(colour(text)) : text)),
      line ? h("div", { class: "rl-place" }, fact(`line ${line.number}`, code(line.runs, line.mark))) : "",
    );
  });
  return element;
}

/** The highlighted text of the Relax, AST and Source tabs, and of what is beside the Relay text. */
function listing(model) {
  const element = h("pre", { class: "rl-text", tabindex: 0 });
  let rowsOf = () => 1;
  const showsTypes = () => model.get("tab") === "Relay" && model.get("beside") === "Types";
  const draw = () => {
    let line = 0;
    const levelled = ([style, text]) => [style, text.replaceAll("\n", () => "\n".repeat(rowsOf(line++)))];
    const { range } = model.get("tab") === "Source" ? model.get("marked") : {};
    element.replaceChildren(...code(showsTypes() ? model.get("runs").map(levelled) : model.get("runs"), range));
    const mark = element.querySelector("mark");
    const top = mark && mark.offsetTop - element.scrollTop;
    if (top < 0 || top > element.clientHeight - 20) element.scrollTop += top - element.clientHeight / 3;
  };
  watch(model, "runs", draw);
  model.on("change:marked", () => model.get("tab") === "Source" && draw());
  /** Gives each line of the types as many rows as its line of the text has. */
  const spread = (count) => {
    rowsOf = count;
    if (showsTypes()) draw();
  };
  return { element, spread };
}

function besideChoice(model) {
  const choices = { Graph: "The data flow", Types: "The types of what each line defines", Relax: "The module that TVM receives" };
  const buttons = Object.entries(choices).map(([name, help]) => button(name, help, () => store(model, "beside", name)));
  watch(model, "beside", (name) => buttons.forEach((choice) => (choice.ariaPressed = choice.textContent === name)));
  return h("div", { class: "rl-beside", role: "group", "aria-label": "beside the text" }, buttons);
}

/** A bar that says what an example shows, and leads back to the edit that the user has left. */
function notices(model, ondismiss) {
  const example = h("div", { class: "rl-to-notice rl-example", role: "note" });
  watch(model, "notice", (line) => (example.textContent = line));
  const hide = () => {
    ondismiss();
    store(model, "way_back", "");
  };
  const back = h("div", { class: "rl-to-notice rl-row" });
  watch(model, "way_back", (name) => {
    back.hidden = !name;
    back.replaceChildren(
      h("span", { class: "rl-clipped" }, `Your earlier edit is kept in the menu as “${name}”.`),
      button("Go back to it", "Open your text in the editor", () => ask(model, "go_back"), { class: "rl-link" }),
      h("span", { class: "rl-gap" }),
      button("×", "Hide this note", hide, { class: "rl-hide", "aria-label": "hide this note" }),
    );
  });
  return [back, example];
}

function render({ model, el }) {
  const graph = graphView(model, (key) => ask(model, "select", { key }));
  const colour = relayLexer(model.get("relay_rules"));
  const listed = listing(model);
  const text = listed.element;
  const source = editor(model, colour, listed);

  const dim = h("input", { type: "checkbox", onchange: () => store(model, "dim", dim.checked) });
  const dimHelp = "Fade the nodes that are not evaluated on the first input set";
  const dimTool = h("label", { title: dimHelp }, dim, "dim what did not run");
  const languages = { Relay: "The program's own nodes", Relax: "The lowered module, as TVM parses it" };
  const language = h(
    "select",
    { "aria-label": "tree of", onchange: () => store(model, "language", language.value) },
    Object.entries(languages).map(([name, title]) => h("option", { title }, name)),
  );
  const treeTools = h("label", {}, "tree of", language);
  const beside = besideChoice(model);
  // Pressing one of the inspector's buttons removes it, so the focus has to move elsewhere.
  const refocus = () => (text.hidden ? graph : text).focus({ preventScroll: true });
  const summary = h("div", { class: "rl-summary rl-clipped" });
  const misfit = h("div", { class: "rl-misfit rl-clipped" });
  const view = h("div", { class: "rl-view" }, graph.element, text, source.callout);
  const stage = h("div", { class: "rl-stage" }, source.element, view, inspector(model, colour, refocus));
  stage.append(divider(stage));

  mount(
    el,
    "viewer",
    h("div", { class: "rl-row rl-bar" }, tabList(model, cycleTabs), graph.tools, beside, treeTools, fullScreen(el)),
    ...notices(model, source.dismissCopies),
    stage,
    h("div", { class: "rl-row rl-foot" }, summary, misfit, h("span", { class: "rl-gap rl-hint rl-clipped" }), dimTool),
  );

  const arrange = () => {
    const tab = model.get("tab");
    const shown = tab === "Relay" ? model.get("beside") : tab;
    graph.element.hidden = graph.tools.hidden = shown !== "Graph";
    dimTool.hidden = shown !== "Graph" || !model.get("can_dim");
    text.hidden = shown === "Graph";
    source.element.hidden = beside.hidden = tab !== "Relay";
    treeTools.hidden = tab !== "AST";
    if (shown !== el.dataset.shown) text.scrollTo(0, 0);
    Object.assign(el.dataset, { tab, shown });
    source.paint();
  };
  const decorate = () => graph.decorate(model.get("inspection").key ?? "", model.get("idle"));
  for (const trait of ["tab", "beside", "can_dim"]) watch(model, trait, arrange);
  watch(model, "language", (name) => (language.value = name));
  watch(model, "summary", (line) => (summary.textContent = line));
  watch(model, "error", ({ reason }) => el.classList.toggle("rl-behind", Boolean(reason)));
  watch(model, "misfit", (reason) => {
    misfit.textContent = reason && "⚠ Using seeded inputs: @main has changed";
    misfit.title = reason;
  });
  watch(model, "dim", (on) => (dim.checked = on));
  watch(model, "inspection", decorate);
  watch(model, "idle", decorate);
  return source.close;
}

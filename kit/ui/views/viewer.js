const marked = ([before, mark, after]) => [before, mark && h("mark", {}, mark), after];

const fact = (name, text) => h("div", { class: "rl-fact" }, name, h("pre", {}, text));

function cycleTabs({ key, target, currentTarget }) {
  const tabs = [...currentTarget.children];
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const next = by && tabs.at((tabs.indexOf(target) + by) % tabs.length);
  next?.click();
  next?.focus();
}

function inspector(model, refocus) {
  const element = h("div", { class: "rl-inspector", "aria-live": "polite" });
  watch(model, "inspection", ({ key, title, facts, line, foldable }) => {
    element.hidden = !title;
    if (!title) return;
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
      ...facts.map(([name, text]) => fact(name, text)),
      line ? fact(`line ${line.number}`, marked(line.parts)) : "",
    );
  });
  return element;
}

/** Returns the number of characters of `container`'s text that come before the caret. */
function caretOffset(container) {
  const selection = getSelection();
  if (!selection.isCollapsed || !container.contains(selection.anchorNode)) return null;
  const range = new Range();
  range.setStart(container, 0);
  range.setEnd(selection.anchorNode, selection.anchorOffset);
  return [...range.toString()].length;
}

function render({ model, el }) {
  const graph = graphView(model, (key) => ask(model, "select", { key }));
  const text = h("pre", { class: "rl-text", tabindex: 0 });
  text.addEventListener("click", () => {
    const offset = caretOffset(text);
    if (offset !== null) ask(model, "select_in_text", { offset });
  });

  const dim = h("input", { type: "checkbox", onchange: () => store(model, "dim", dim.checked) });
  const dimHelp = "Fade the nodes that are not evaluated on the first input set";
  const graphTools = h(
    "div",
    { class: "rl-row" },
    h("label", { title: dimHelp }, dim, "dim what did not run"),
    graph.tools,
  );
  const languages = { Relay: "The program's own nodes", Relax: "The lowered module, as TVM parses it" };
  const language = h(
    "select",
    { "aria-label": "tree of", onchange: () => store(model, "language", language.value) },
    Object.entries(languages).map(([name, title]) => h("option", { title }, name)),
  );
  const treeTools = h("label", {}, "tree of", language);
  // Pressing one of the inspector's buttons removes it, so the focus has to move elsewhere.
  const refocus = () => (text.hidden ? graph : text).focus({ preventScroll: true });
  const summary = h("div", { class: "rl-summary" });
  const notice = h("div", { class: "rl-to-notice", role: "note" });

  mount(
    el,
    "viewer",
    h("div", { class: "rl-row rl-bar" }, tabList(model, cycleTabs), graphTools, treeTools, fullScreen(el)),
    notice,
    h("div", { class: "rl-stage" }, graph.element, text, inspector(model, refocus)),
    summary,
  );

  const decorate = () => graph.decorate(model.get("inspection").key ?? "", model.get("idle"));
  watch(model, "tab", (tab) => {
    graph.element.hidden = graphTools.hidden = tab !== "Graph";
    text.hidden = tab === "Graph";
    treeTools.hidden = tab !== "AST";
    el.dataset.tab = tab;
  });
  watch(model, "language", (name) => (language.value = name));
  watch(model, "text", (parts) => {
    text.replaceChildren(...marked(parts));
    const mark = text.querySelector("mark");
    const top = mark && mark.offsetTop - text.scrollTop;
    if (top < 0 || top > text.clientHeight - 20) text.scrollTop += top - text.clientHeight / 3;
  });
  watch(model, "summary", (line) => (summary.textContent = line));
  watch(model, "notice", (line) => (notice.textContent = line));
  watch(model, "can_dim", (can) => (dim.parentElement.hidden = !can));
  watch(model, "dim", (on) => (dim.checked = on));
  watch(model, "inspection", decorate);
  watch(model, "idle", decorate);
}

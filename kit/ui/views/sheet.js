function render({ model, el }) {
  const body = h("div", { class: "rl-pane rl-wrapped", role: "tabpanel", tabindex: 0 });
  mount(el, "overleaf", body);
  watch(model, "pane", (pane) => {
    el.hidden = !Object.keys(pane).length;
    body.replaceChildren(...paneParts(pane, () => ask(model, "show_whole")));
    if (!pane.whole) body.scrollTo(0, 0);
  });
}

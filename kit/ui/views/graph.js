// The view of a `GraphPanel`: a canvas, its legend, and the buttons that zoom it.

function graphView(model, onpick) {
  const graph = canvas({ onpick, ontoggle: (key) => ask(model, "toggle", { key }) });
  const kinds = model.get("legend").map((kind) => h("div", { class: `kind-${kind}` }, kind));
  const element = h("div", { class: "rl-graph" }, h("div", { class: "rl-legend" }, kinds), graph.element);
  const tools = h(
    "div",
    { class: "rl-row" },
    button("−", "Zoom out (-)", () => graph.zoom(0.8), { "aria-label": "zoom out" }),
    button("+", "Zoom in (+), or click the graph and scroll", () => graph.zoom(1.25), { "aria-label": "zoom in" }),
    button("Fit", "Show the whole graph (0)", graph.fit),
  );
  let marks = ["", []];
  const decorate = (selected, idle) => {
    marks = [selected, idle];
    graph.select(selected);
    graph.dim(idle);
  };
  // Draw after the other views, which may narrow the canvas in the same update.
  watch(model, "picture", ({ svg, focus }) => queueMicrotask(() => {
    graph.show(svg ?? "", focus);
    decorate(...marks);
  }));
  return { element, tools, decorate, focus: () => graph.element.focus({ preventScroll: true }) };
}

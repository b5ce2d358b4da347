// The view of a `GraphPanel`: a canvas, its legend, and the buttons that zoom it.

const RESIZE_PAUSE_MS = 120;
const LINKS = { value: "a value's use", indirect: "a call or a pattern", order: "order of effects" };

function legend(kinds) {
  const shapes = kinds.map((kind) => h("div", { class: `kind-${kind}` }, kind));
  const links = Object.entries(LINKS).map(([link, meaning]) => h("div", { class: `link-${link}` }, meaning));
  const element = h("div", { class: "rl-legend", hidden: true }, shapes, links);
  const toggle = button("Key", "What the colours and lines mean", () => {
    element.hidden = !element.hidden;
    toggle.ariaExpanded = !element.hidden;
  }, { "aria-expanded": "false" });
  return { element, toggle };
}

function graphView(model, onpick) {
  const graph = canvas({ onpick, ontoggle: (key) => ask(model, "toggle", { key }) });
  const key = legend(model.get("legend"));
  const element = h("div", { class: "rl-graph" }, graph.element, key.element);
  const tools = h(
    "div",
    { class: "rl-row rl-graph-tools" },
    key.toggle,
    button("−", "Zoom out (-)", () => graph.zoom(0.8), { "aria-label": "zoom out" }),
    button("+", "Zoom in (+), or hold Ctrl and scroll", () => graph.zoom(1.25), { "aria-label": "zoom in" }),
    button("Fit", "Show the whole graph (0)", graph.fit),
  );

  let marks = ["", []];
  let isInspectorOpening = false;
  const decorate = (selected, idle) => {
    // The inspector takes room from the canvas, but a click on a node should not fold the graph.
    if (selected && !marks[0]) {
      isInspectorOpening = true;
      requestAnimationFrame(() => setTimeout(() => (isInspectorOpening = false)));
    }
    marks = [selected, idle];
    graph.select(selected);
    graph.dim(idle);
  };

  let [timer, lastResize] = [0, -Infinity];
  const report = () => {
    const { clientWidth: width, clientHeight: height } = graph.element;
    if (width && height) store(model, "room", { width, height, keep: graph.landmark() });
  };
  new ResizeObserver(() => {
    if (isInspectorOpening && timer) return;
    // A single change is reported at once, and the dragging of a window's edge when it pauses.
    clearTimeout(timer);
    timer = setTimeout(report, performance.now() - lastResize < RESIZE_PAUSE_MS ? RESIZE_PAUSE_MS : 0);
    lastResize = performance.now();
  }).observe(graph.element);

  let shown = {};
  watch(model, "picture", (picture) => {
    const { svg = "", series, focus, visits } = picture;
    if (svg !== shown.svg || series !== shown.series) {
      graph.show(svg, { keep: series === shown.series });
      decorate(...marks);
    }
    if (focus && visits !== shown.visits) graph.reveal(focus);
    shown = picture;
  });
  return { element, tools, decorate, focus: () => graph.element.focus({ preventScroll: true }) };
}

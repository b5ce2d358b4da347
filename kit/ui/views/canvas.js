// A graph that pans and zooms. It identifies shapes only by their `data-key`.

const LARGEST_FIT = 1.35;
const ZOOM_RANGE = [0.05, 5];
const DRAG_THRESHOLD = 4;
const KEY_PAN = 60;

function canvas({ onpick, ontoggle }) {
  const element = h("div", {
    class: "rl-canvas",
    tabindex: 0,
    role: "application",
    "aria-label": "Graph. N and P select nodes, Enter opens a box, arrows pan, + and - zoom, 0 fits.",
  });
  let picture = null;
  let selected = "";
  let view = { x: 0, y: 0, scale: 1 };
  let fitted = true;

  const shapes = () => [...element.querySelectorAll(".node, .cluster")];
  const shapeOf = (key) => shapes().find((shape) => shape.dataset.key === key);

  function place(next, isFit = false) {
    [view, fitted] = [next, isFit];
    picture?.setAttribute("viewBox", [
      -view.x / view.scale,
      -view.y / view.scale,
      element.clientWidth / view.scale,
      element.clientHeight / view.scale,
    ].join(" "));
  }

  function fit() {
    const { clientWidth, clientHeight } = element;
    if (!picture || !clientWidth || !clientHeight) return;
    const { width, height } = picture.natural;
    const scale = Math.min(clientWidth / width, clientHeight / height, LARGEST_FIT);
    const [x, y] = [(clientWidth - width * scale) / 2, (clientHeight - height * scale) / 2];
    place({ x, y, scale }, true);
  }

  function zoom(factor, x = element.clientWidth / 2, y = element.clientHeight / 2) {
    const scale = Math.min(Math.max(view.scale * factor, ZOOM_RANGE[0]), ZOOM_RANGE[1]);
    const ratio = scale / view.scale;
    place({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
  }

  const pan = (dx, dy) => place({ ...view, x: view.x + dx, y: view.y + dy });

  function centre(shape) {
    const [inner, outer] = [shape.getBoundingClientRect(), element.getBoundingClientRect()];
    pan(
      (outer.left + outer.right - inner.left - inner.right) / 2,
      (outer.top + outer.bottom - inner.top - inner.bottom) / 2,
    );
  }

  /** Centres a box that was just opened or folded, and zooms in until it is readable. */
  function visit(shape) {
    const { width, height } = shape.getBBox();
    const room = Math.min(element.clientWidth / width, element.clientHeight / height);
    const readable = Math.min(0.95 * room, 0.9);
    if (readable <= view.scale) return;
    zoom(readable / view.scale);
    centre(shape);
  }

  function step(by) {
    const order = (shape) => Number(shape.dataset.key.match(/\d+/)?.[0] ?? Infinity);
    const nodes = shapes().sort((a, b) => order(a) - order(b));
    const at = nodes.indexOf(shapeOf(selected));
    const next = nodes.at(at < 0 ? Math.min(by, 0) : (at + by) % nodes.length);
    if (!next) return;
    if (!fitted) centre(next);
    onpick(next.dataset.key);
  }

  element.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const start = view;
    const gesture = new AbortController();
    let dragged = false;
    element.setPointerCapture(down.pointerId);
    const listen = (type, listener) => {
      element.addEventListener(type, listener, { signal: gesture.signal });
    };
    listen("pointermove", ({ clientX, clientY }) => {
      const [dx, dy] = [clientX - down.clientX, clientY - down.clientY];
      dragged ||= Math.hypot(dx, dy) > DRAG_THRESHOLD;
      if (dragged) place({ ...start, x: start.x + dx, y: start.y + dy });
    });
    listen("pointerup", () => {
      if (dragged) return;
      const shape = down.target.closest(".node, .cluster");
      if (shape?.classList.contains("folded")) ontoggle(shape.dataset.key);
      else onpick(shape?.dataset.key ?? "");
    });
    listen("lostpointercapture", () => gesture.abort());
  });

  element.addEventListener("wheel", (event) => {
    // Until the graph is clicked, the wheel scrolls the notebook instead of zooming.
    if (!event.ctrlKey && document.activeElement !== element) return;
    event.preventDefault();
    const { left, top } = element.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
  }, { passive: false });

  const keys = {
    ArrowLeft: () => pan(KEY_PAN, 0),
    ArrowRight: () => pan(-KEY_PAN, 0),
    ArrowUp: () => pan(0, KEY_PAN),
    ArrowDown: () => pan(0, -KEY_PAN),
    "+": () => zoom(1.25),
    "=": () => zoom(1.25),
    "-": () => zoom(0.8),
    0: fit,
    n: () => step(1),
    p: () => step(-1),
    Enter: () => selected && ontoggle(selected),
    Escape: () => onpick(""),
  };
  element.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  });

  new ResizeObserver(() => (fitted ? fit() : place(view))).observe(element);

  return {
    element,
    fit,
    zoom,
    /** `svg` is Graphviz's output, in which the program's names are escaped. */
    show(svg, focus) {
      element.innerHTML = svg;
      picture = element.querySelector("svg");
      if (!picture) return;
      const { width, height } = picture.viewBox.baseVal;
      picture.natural = { width, height };
      fit();
      if (shapeOf(focus)) visit(shapeOf(focus));
    },
    select(key) {
      selected = key;
      for (const part of element.querySelectorAll("[data-key]")) {
        part.classList.toggle("selected", part.dataset.key.split(" ").includes(key));
      }
    },
    dim(keys) {
      const idle = new Set(keys);
      for (const part of element.querySelectorAll("[data-key]")) {
        part.classList.toggle("idle", part.dataset.key.split(" ").some((end) => idle.has(end)));
      }
    },
  };
}

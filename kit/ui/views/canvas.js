// A graph that pans and zooms. It identifies shapes only by their `data-key`.

const DRAG_THRESHOLD = 4;
const KEY_PAN = 60;

/** Returns the size and shapes of a picture from `draw/svg_text.py`, without measuring the page. */
function readGraph(picture) {
  const shapes = new Map();
  for (const element of picture.querySelectorAll("[data-rect]")) {
    const [x, y, width, height] = element.dataset.rect.split(" ").map(Number);
    const [{ key }, text, isBox] = [element.dataset, element.textContent, element.matches(".cluster")];
    shapes.set(key, { element, key, text, isBox, x, y, width, height });
  }
  const { width, height } = picture.viewBox.baseVal;
  picture.removeAttribute("viewBox");
  return { width, height, shapes, layer: picture.firstElementChild, labels: graphLabels(picture, shapes) };
}

/** A graph opens at a scale within `scales`. At 1, its smallest labels are just legible. */
function canvas({ onpick, ontoggle, scales = [1, 1.4] }) {
  const map = overviewMap((x, y) => steer(camera.within(camera.centred([x, y], view.scale, room), graph, room, 0)));
  const element = h("div", {
    class: "rl-canvas",
    tabindex: 0,
    role: "application",
    "aria-label": "Graph. N and P select nodes, Enter opens a box, arrows pan, + and - zoom, 0 fits.",
  }, map.element);
  let graph = null;
  let room = { width: 0, height: 0 };
  let view = { x: 0, y: 0, scale: 1 };
  // The view is "opening" or "whole" as the camera chose it, "held" at a shape, or "steered" by hand.
  let mode = "opening";
  let [selected, followed, toggled] = ["", "", ""];
  let wasResized = false;

  function place(next) {
    view = next;
    const { x, y, scale } = view;
    graph?.layer.setAttribute("transform", `scale(${scale}) translate(${-x} ${-y})`);
    graph?.labels.adapt(scale, x);
    map.update(graph, camera.seen(view, room), scale);
  }

  function steer(next) {
    if (!graph) return;
    [mode, followed] = ["steered", ""];
    place(camera.within(next, graph, room));
  }

  /** Applies the mode to the present graph and canvas. */
  function settle() {
    if (!graph || !room.width || !room.height) return;
    if (mode === "held" && Math.max(camera.wholeScale(graph, room), view.scale) > scales[0]) mode = "opening";
    if (mode === "opening") place(camera.opening(graph, room, scales));
    else if (mode === "whole") place(camera.whole(graph, room, scales[1]));
    else place(camera.within(view, graph, room));
    const shape = graph.shapes.get(followed);
    const next = shape && mode !== "whole" ? camera.revealing(view, graph, room, shape) : view;
    if (next.x !== view.x || next.y !== view.y) {
      if (mode === "opening") mode = "held";
      place(next);
    }
    map.giveWay(camera.seen(view, room), view.scale, shape);
  }

  function reveal(key) {
    followed = key;
    if (mode === "opening" && room.width) mode = "held";
    settle();
  }

  function fit() {
    mode = "whole";
    settle();
  }

  const zoom = (factor, about = [room.width / 2, room.height / 2]) => graph && steer(camera.zoomed(view, graph, room, factor, about));
  const panned = (from, dx, dy) => ({ ...from, x: from.x + dx / from.scale, y: from.y + dy / from.scale });

  /** Returns the shapes that the user is looking at, with the most important first. */
  function watched() {
    const [x, y] = middle(camera.seen(view, room));
    const distance = (shape) => Math.hypot(middle(shape)[0] - x, middle(shape)[1] - y);
    const nodes = [...graph.shapes.values()].filter((shape) => !shape.isBox).sort((a, b) => distance(a) - distance(b));
    return [graph.shapes.get(toggled), graph.shapes.get(followed), ...nodes].filter(Boolean);
  }

  /** Moves the view so that one of the last picture's shapes stays where it was on the screen. */
  function anchor(earlier) {
    for (const shape of earlier) {
      // An edit changes the keys, but leaves most labels.
      const alike = [...graph.shapes.values()].filter(({ text }) => text && text === shape.text);
      const same = graph.shapes.get(shape.key);
      const twin = shape.key === toggled || alike.includes(same) ? same : alike.length === 1 && alike[0];
      if (twin) return { ...view, x: view.x + twin.x - shape.x, y: view.y + twin.y - shape.y };
    }
    return view;
  }

  function toggle(key) {
    toggled = key;
    ontoggle(key);
  }

  function pick(key) {
    if (key && !graph.shapes.get(key).isBox) reveal(key);
    onpick(key);
  }

  function step(by) {
    const shapes = [...(graph?.shapes.values() ?? [])].filter(({ key }) => !key.includes("~"));
    // The first function comes first. Within each, the numbers in the keys follow the text.
    const order = (shape) => Number(shape.key.match(/\d+/)?.[0] ?? Infinity);
    const keys = shapes.toSorted((a, b) => overlap(b, shapes[0]) - overlap(a, shapes[0]) || order(a) - order(b)).map(({ key }) => key);
    const at = keys.indexOf(selected);
    const next = keys.at(at < 0 ? Math.min(by, 0) : (at + by) % keys.length);
    if (!next) return;
    reveal(next);
    onpick(next);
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
      const [dx, dy] = [down.clientX - clientX, down.clientY - clientY];
      dragged ||= Math.hypot(dx, dy) > DRAG_THRESHOLD;
      if (dragged) steer(panned(start, dx, dy));
    });
    listen("pointerup", () => {
      if (dragged || !down.target.isConnected) return;
      const shape = down.target.closest(".node, .cluster");
      if (shape?.classList.contains("folded")) toggle(shape.dataset.key);
      else pick(shape?.dataset.key ?? "");
    });
    listen("lostpointercapture", () => gesture.abort());
  });

  element.addEventListener("wheel", (event) => {
    // Until the graph is clicked, and while all of it is in view, the wheel scrolls the notebook.
    if (!event.ctrlKey && (document.activeElement !== element || map.element.hidden)) return;
    event.preventDefault();
    const { left, top } = element.getBoundingClientRect();
    if (event.ctrlKey) return zoom(Math.exp(-event.deltaY / 400), [event.clientX - left, event.clientY - top]);
    const isFlat = graph.height * view.scale <= room.height;
    const [dx, dy] = isFlat ? [event.deltaX + event.deltaY, 0] : [event.deltaX, event.deltaY];
    steer(camera.within(panned(view, dx, dy), graph, room, 0));
  }, { passive: false });

  const keys = {
    ArrowLeft: () => steer(panned(view, -KEY_PAN, 0)),
    ArrowRight: () => steer(panned(view, KEY_PAN, 0)),
    ArrowUp: () => steer(panned(view, 0, -KEY_PAN)),
    ArrowDown: () => steer(panned(view, 0, KEY_PAN)),
    "+": () => zoom(1.25),
    "=": () => zoom(1.25),
    "-": () => zoom(0.8),
    0: fit,
    n: () => step(1),
    p: () => step(-1),
    Enter: () => selected && toggle(selected),
    Escape: () => onpick(""),
  };
  element.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  });

  new ResizeObserver(([{ contentRect: { width, height } }]) => {
    if (!width || !height) return;
    [room, wasResized] = [{ width, height }, true];
    settle();
  }).observe(element);

  const markParts = (style, isMarked) => {
    for (const part of element.querySelectorAll("[data-key], [data-of]")) {
      part.classList.toggle(style, (part.dataset.key ?? part.dataset.of).split(" ").some(isMarked));
    }
  };

  return {
    element,
    fit,
    zoom,
    reveal,
    annotate: (notes) => graph?.labels.annotate(notes),
    /** Returns the key of a shape that must stay in sight if the graph is folded again. */
    landmark: () => (graph && (followed || mode === "steered") ? (watched()[0]?.key ?? "") : ""),
    /** In `svg`, the program's names are escaped. With `keep`, the view stays where the user has it. */
    show(svg, { keep = false } = {}) {
      const [earlier, label] = keep && graph ? [watched(), graph.shapes.get(followed)?.text] : [[]];
      element.querySelector("svg")?.remove();
      element.insertAdjacentHTML("afterbegin", svg);
      graph = svg ? readGraph(element.firstElementChild) : null;
      if (!graph) return place(view);
      if (!keep || graph.shapes.get(followed)?.text !== label) followed = "";
      if (!keep) mode = "opening";
      else if (mode === "opening" && (toggled || !wasResized)) mode = "held";
      view = anchor(earlier);
      if (mode === "held") view = camera.within(view, graph, room, 0);
      [toggled, wasResized] = ["", false];
      settle();
    },
    select(key) {
      selected = key;
      markParts("selected", (end) => end === key);
    },
    dim(keys) {
      const idle = new Set(keys);
      markParts("idle", (end) => idle.has(end));
    },
  };
}

// A graph's labels at each zoom. A label is painted at `LEGIBLE` pixels or more, or not at all.

const LEGIBLE = 11.05;
const TITLE_SIZE = 12;
const CHARACTER_WIDTH = 0.6; // As a fraction of the font's size, which `draw/captions.py` assumes too.
const LABEL_HEIGHT = 1.2;
const FEWEST_COLUMNS = 4;
const WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}\uff01-\uff60]/gu;

const columnsOf = (text) => [...text].length + (text.match(WIDE)?.length ?? 0);
const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

function clipped(text, columns) {
  if (columnsOf(text) <= columns) return text;
  const characters = [...text].slice(0, columns);
  while (characters.length && columnsOf(characters.join("")) >= columns) characters.pop();
  return `${characters.join("")}…`;
}

/** Returns the most that fits of a title: all of it, its main word, or the start of that. */
function abridged(title, columns) {
  const word = title.replace(/^.* = |^\+ | · \d+ nodes?$/g, "").replace(/^(call|def) /, "");
  const whole = [title, word].find((text) => columnsOf(text) <= columns);
  return whole ?? (columns < FEWEST_COLUMNS ? "" : clipped(word, columns));
}

function paint(element, text, size, x, y) {
  element.style.display = text ? "" : "none";
  element.textContent = text;
  const values = { x, y, "font-size": size, textLength: columnsOf(text) * size * CHARACTER_WIDTH };
  for (const [name, value] of Object.entries(values)) element.setAttribute(name, value);
}

/** `shapes` maps each key to a shape's element and rectangle. */
function graphLabels(picture, shapes) {
  const read = (element, shape) => ({ element, shape, text: element.textContent, y: +element.getAttribute("y") });
  const headings = [...picture.querySelectorAll(".heading")].map((text) => read(text, shapes.get(text.dataset.of)));
  const titles = [...picture.querySelectorAll(".title")].map((text) => read(text, shapes.get(text.parentNode.dataset.key)));
  let isReduced = false;

  /** Writes a label about the centre of its shape. */
  function centred(element, text, size, { x, width }, y) {
    paint(element, text, size, x + (width - columnsOf(text) * size * CHARACTER_WIDTH) / 2, y);
  }

  /** A heading slides along its box to stay in view, and gives way to those of outer boxes. */
  function placeHeadings(size, left) {
    const taken = [];
    for (const { element, shape, text } of headings) {
      const shown = abridged(text, Math.floor((shape.width - 8) / (size * CHARACTER_WIDTH)));
      const [width, height] = [columnsOf(shown) * size * CHARACTER_WIDTH, size * LABEL_HEIGHT];
      const x = Math.min(Math.max(shape.x, left) + 6, shape.x + shape.width - width - 2);
      const rect = { x, y: shape.y + 2, width, height };
      const fits = shown && height + 4 <= shape.height && !taken.some((other) => overlap(rect, other));
      if (fits) taken.push(rect);
      paint(element, fits ? shown : "", size, x, rect.y + size);
    }
    return taken;
  }

  return {
    /** Below full size the small print goes, and each title grows into the room that it leaves. */
    adapt(scale, left) {
      const size = Math.max(TITLE_SIZE, LEGIBLE / scale);
      const taken = placeHeadings(size, left);
      if (scale >= 1 && !isReduced) return;
      isReduced = picture.classList.toggle("rl-reduced", scale < 1);
      for (const { element, shape, text, y } of titles) {
        const fits = size * LABEL_HEIGHT <= shape.height;
        const shown = fits ? abridged(text, Math.floor((shape.width - 3) / (size * CHARACTER_WIDTH))) : "";
        const [width, height] = [columnsOf(shown) * size * CHARACTER_WIDTH, size * LABEL_HEIGHT];
        const rect = { x: shape.x + (shape.width - width) / 2, y: shape.y + (shape.height - height) / 2, width, height };
        const isFree = !taken.some((other) => overlap(rect, other));
        centred(element, isFree ? shown : "", size, shape, isReduced ? rect.y + 0.95 * size : y);
      }
    },
    /** Replaces the type under each key's title by a note. */
    annotate(notes) {
      for (const [key, note] of Object.entries(notes)) {
        const element = shapes.get(key)?.element.querySelector(".type");
        if (!element) continue;
        const [shape, size] = [shapes.get(key), +element.getAttribute("font-size")];
        const text = clipped(note, Math.floor((shape.width - 4) / (size * CHARACTER_WIDTH)));
        centred(element, text, size, shape, element.getAttribute("y"));
      }
    },
  };
}
// Which part of a graph is in view. A point (x, y) of the graph is at `scale * (x - left, y - top)`.

const LARGEST_ZOOM = 5;
const REVEAL_MARGIN = 24;
/** How far past its edge a graph can be dragged, as a share of the canvas. */
const OVERSHOOT = 0.5;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const middle = ({ x, y, width, height }) => [x + width / 2, y + height / 2];

/** Each function returns a view, `{x, y, scale}`, of a `graph` in a canvas of the size `room`. */
const camera = {
  seen: ({ x, y, scale }, room) => ({ x, y, width: room.width / scale, height: room.height / scale }),

  holds(view, room, shape) {
    const { x, y, width, height } = camera.seen(view, room);
    return shape.x >= x && shape.y >= y && shape.x + shape.width <= x + width && shape.y + shape.height <= y + height;
  },

  wholeScale: (graph, room) => Math.min(room.width / graph.width, room.height / graph.height),

  centred: ([x, y], scale, room) => ({ x: x - room.width / scale / 2, y: y - room.height / scale / 2, scale }),

  whole(graph, room, largest) {
    return camera.centred([graph.width / 2, graph.height / 2], Math.min(camera.wholeScale(graph, room), largest), room);
  },

  /** The whole graph if it can be read, and otherwise the fullest view of the first function's top. */
  opening(graph, room, [least, largest]) {
    if (camera.wholeScale(graph, room) >= least) return camera.whole(graph, room, largest);
    const shapes = [...graph.shapes.values()];
    const nodes = shapes.filter((shape) => !shape.isBox && overlap(shape, shapes[0]));
    const spare = Math.max(shapes[0].x + shapes[0].width - room.width / least, 0);
    const views = [0, 1, 2, 3, 4, 5, 6].map((step) => ({ x: (spare * step) / 6, y: 0, scale: least }));
    const counts = views.map((view) => nodes.filter((node) => camera.holds(view, room, node)).length);
    return camera.within(views[counts.findIndex((count) => count >= 0.85 * Math.max(...counts))], graph, room, 0);
  },

  /** Keeps the graph in sight. With no `overshoot`, a graph smaller than the canvas is centred. */
  within(view, graph, room, overshoot = OVERSHOOT) {
    const seen = camera.seen(view, room);
    const limit = (start, side) => {
      const [spare, slack] = [graph[side] - seen[side], overshoot * seen[side]];
      return clamp(start, Math.min(0, spare / 2) - slack, Math.max(spare, spare / 2) + slack);
    };
    return { x: limit(view.x, "width"), y: limit(view.y, "height"), scale: view.scale };
  },

  zoomed(view, graph, room, factor, [x, y]) {
    const smallest = Math.min(camera.wholeScale(graph, room), 0.5, view.scale);
    const scale = clamp(view.scale * factor, smallest, LARGEST_ZOOM);
    const shift = 1 / view.scale - 1 / scale;
    return { x: view.x + x * shift, y: view.y + y * shift, scale };
  },

  /** Pans as little as brings the shape into view, or its top left corner if it is too large. */
  revealing(view, graph, room, shape, covered) {
    const [seen, margin] = [camera.seen(view, room), REVEAL_MARGIN / view.scale];
    const inView = camera.holds(view, room, shape);
    const reach = (axis, side) => {
      if (shape[axis] >= seen[axis] && shape[axis] + shape[side] <= seen[axis] + seen[side]) return seen[axis];
      const after = Math.min(shape[axis] + shape[side] + margin, graph[side]) - seen[side];
      return Math.min(Math.max(seen[axis], after), Math.max(shape[axis] - margin, 0));
    };
    const next = inView ? { ...view } : { x: reach("x", "width"), y: reach("y", "height"), scale: view.scale };
    // The overview map covers the bottom right corner.
    const [across, down] = [["x", "width"], ["y", "height"]].map(
      ([axis, side]) => shape[axis] + shape[side] + covered[side] / view.scale - next[axis] - seen[side],
    );
    if (!shape.isBox && covered.width && across > 0 && down > 0) next.y += down;
    return next;
  },
};
// A small map of a whole graph, with a frame around the part that is in view.

const LARGEST_MAP = { width: 170, height: 110 };
const SHORTEST_MAP_SIDE = 26;

/** `onpoint` receives the place in the graph where the map is clicked or dragged. */
function overviewMap(onpoint) {
  const frame = h("div", { class: "rl-in-view" });
  const element = h("div", { class: "rl-map", title: "The whole graph. Click or drag to move about it", hidden: true });
  let drawn = null;

  function lay(part, { x, y, width, height }) {
    const [across, down] = [100 / drawn.width, 100 / drawn.height];
    part.style.cssText = `left:${x * across}%;top:${y * down}%;width:${width * across}%;height:${height * down}%`;
    return part;
  }

  function point({ clientX, clientY }) {
    const { left, top, width, height } = element.getBoundingClientRect();
    onpoint((drawn.width * (clientX - left)) / width, (drawn.height * (clientY - top)) / height);
  }
  element.addEventListener("pointerdown", (event) => {
    event.stopPropagation();
    element.setPointerCapture(event.pointerId);
    point(event);
  });
  element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && point(event));

  return {
    element,
    /** `seen` is the rectangle of `graph` that is in view, at the given scale. */
    update(graph, seen, scale) {
      const slack = 5 / scale; // The picture's margin may be cut off.
      const [right, bottom] = [seen.x + seen.width + slack, seen.y + seen.height + slack];
      element.hidden = !graph || (seen.x <= slack && seen.y <= slack && right >= graph.width && bottom >= graph.height);
      if (element.hidden) return;
      if (graph !== drawn) {
        drawn = graph;
        const blot = (shape) => lay(h("i", { class: shape.element.classList[1], "data-role": shape.element.classList[0] }), shape);
        element.replaceChildren(...[...graph.shapes.values()].map(blot), frame);
      }
      const widest = Math.min(LARGEST_MAP.width, (seen.width * scale) / 4);
      const shrink = Math.min(widest / graph.width, LARGEST_MAP.height / graph.height);
      for (const side of ["width", "height"]) element.style[side] = `${Math.max(graph[side] * shrink, SHORTEST_MAP_SIDE)}px`;
      lay(frame, seen);
    },
  };
}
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
  const sheet = h("div");
  const map = overviewMap((x, y) => steer(camera.within(camera.centred([x, y], view.scale, room), graph, room, 0)));
  const element = h("div", {
    class: "rl-canvas",
    tabindex: 0,
    role: "application",
    "aria-label": "Graph. N and P select nodes, Enter opens a box, arrows pan, + and - zoom, 0 fits.",
  }, sheet, map.element);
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
    if (!graph.shapes.has(followed) || mode === "whole") return;
    const covered = { width: map.element.offsetWidth && map.element.offsetWidth + 8, height: map.element.offsetHeight + 8 };
    const next = camera.revealing(view, graph, room, graph.shapes.get(followed), covered);
    if (next.x === view.x && next.y === view.y) return;
    if (mode === "opening") mode = "held";
    place(next);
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
    for (const part of sheet.querySelectorAll("[data-key], [data-of]")) {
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
      sheet.innerHTML = svg;
      graph = svg ? readGraph(sheet.firstElementChild) : null;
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

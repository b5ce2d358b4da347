// Helpers that are prepended to every view. They insert text as text nodes, never as markup.

/** Creates an element. `on…` properties are listeners. The rest are attributes, omitted if false. */
function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

function button(label, title, onclick, properties = {}) {
  return h("button", { type: "button", title, onclick, ...properties }, label);
}

/** Colours the runs from `highlight.py`, and wraps the characters from `start` to `end` in `tag`. */
function code(runs, [start, end] = [0, 0], tag = "mark") {
  const parts = [document.createDocumentFragment(), h(tag), document.createDocumentFragment()];
  let at = 0;
  for (const [style, text] of runs) {
    // Python counts code points, which differ from a JavaScript string's units.
    const characters = at < end ? [...text] : null;
    const [from, upto] = [Math.max(start - at, 0), Math.max(end - at, 0)];
    const pieces = characters ? [[0, from], [from, upto], [upto]].map((cut) => characters.slice(...cut).join("")) : ["", "", text];
    pieces.forEach((piece, index) => piece && parts[index].append(style ? h("span", { class: `rl-as-${style}` }, piece) : piece));
    at += characters?.length ?? 0;
  }
  return start < end ? parts : [parts[0], parts[2]];
}

/** Calls `draw` with the trait's value, now and whenever it changes. */
function watch(model, trait, draw) {
  model.on(`change:${trait}`, () => draw(model.get(trait)));
  draw(model.get(trait));
}

/** Sets a trait. While the kernel is busy, the widget manager queues only the newest change. */
function store(model, trait, value) {
  model.set(trait, value);
  model.save_changes();
}

/** Calls the Python function that the panel has registered under the name `action`. */
function ask(model, action, options = {}, buffers = []) {
  model.send({ action, options }, undefined, buffers);
}

/** A queued change would be overtaken by a press of Run, so leaving `el` sends these traits at once. */
function repeatOnLeaving(model, el, traits) {
  let isChanged = false;
  const repeat = () => {
    if (isChanged) ask(model, "repeat", Object.fromEntries(traits.map((trait) => [trait, model.get(trait)])));
    isChanged = false;
  };
  el.addEventListener("input", () => (isChanged = true));
  for (const type of ["focusout", "pointerleave"]) el.addEventListener(type, repeat);
}

/** Calls `toggle`, then moves the focus between `starts` and `stop` if its button was disabled. */
function handOver(starts, stop, toggle) {
  const had = [...starts, stop].find((element) => element.matches(":focus"));
  toggle();
  if (had?.disabled || had?.hidden) (had === stop ? starts[0] : stop).focus({ preventScroll: true });
}

function markChosen(items, chosen) {
  for (const item of items) {
    item.ariaSelected = item === chosen;
    item.tabIndex = item === (chosen ?? items[0]) ? 0 : -1;
  }
}

/** A button for each name and help in the trait `tabs`. The trait `tab` names the open one. */
function tabList(model, onkeydown) {
  const list = h("div", { role: "tablist", onkeydown });
  const mark = () => markChosen([...list.children], [...list.children].find((tab) => tab.textContent === model.get("tab")));
  watch(model, "tabs", (tabs) => {
    list.replaceChildren(...tabs.map(([name, help]) => button(name, help, () => store(model, "tab", name), { role: "tab" })));
    mark();
  });
  watch(model, "tab", mark);
  return list;
}

function downloadFile(name, data) {
  const href = URL.createObjectURL(new Blob([data]));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function fullScreen(el) {
  const toggle = () => (document.fullscreenElement ? document.exitFullscreen() : el.closest(".rl-explorer").requestFullscreen());
  return button("Full screen", "Fill the screen, for example on a projector", toggle, { class: "rl-full-screen" });
}

function mount(el, name, ...children) {
  el.classList.add("rl-panel", `rl-${name}`);
  // Keep plain keys from the notebook, where an arrow would leave the cell and X would cut it.
  el.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation());
  el.append(...children);
}

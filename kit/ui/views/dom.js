// Helpers that stand ahead of every view. Text goes in as text nodes, never as markup.

/** An element. `on…` properties are listeners; the others are attributes, left out when false. */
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

/** Calls `draw` with the trait's value, now and whenever it changes. */
function watch(model, trait, draw) {
  model.on(`change:${trait}`, () => draw(model.get(trait)));
  draw(model.get(trait));
}

/** While the kernel is busy with one change, the widget manager keeps only the newest next one. */
function store(model, trait, value) {
  model.set(trait, value);
  model.save_changes();
}

/** Calls the Python function that the panel has registered under the name `action`. */
function ask(model, action, options = {}, buffers = []) {
  model.send({ action, options }, undefined, buffers);
}

/** A disabled button drops the focus. `toggle` enables `stop` or `starts`, and the focus follows. */
function handOver(starts, stop, toggle) {
  const had = [...starts, stop].find((each) => each.matches(":focus"));
  toggle();
  if (had?.disabled || had?.hidden) (had === stop ? starts[0] : stop).focus({ preventScroll: true });
}

function mount(el, name, ...children) {
  el.classList.add("rl-panel", `rl-${name}`);
  // Plain keys are for the panel. To the notebook, an arrow would leave the cell and X would cut it.
  el.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation());
  el.append(...children);
}

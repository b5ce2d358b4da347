const STYLES = ["now", "hole", "idle", "wrong"];

function control(model, { name, label, help, options }) {
  const set = (value) => store(model, "values", { ...model.get("values"), [name]: value });
  let input, show;
  const readout = h("span", { class: "rl-value" });
  if (typeof options[0] === "boolean") {
    input = h("input", { type: "checkbox", onchange: () => set(input.checked) });
    show = (value) => (input.checked = value);
  } else if (typeof options[0] === "string") {
    input = h("select", { onchange: () => set(input.value) }, options.map((option) => h("option", {}, option)));
    show = (value) => (input.value = value);
  } else {
    input = h("input", { type: "range", max: options.length - 1, oninput: () => set(options[input.value]) });
    input.style.minWidth = `${options.length + 20}px`;
    show = (value) => {
      input.value = options.indexOf(value);
      input.ariaValueText = readout.textContent = value;
    };
  }
  input.ariaLabel = label;
  watch(model, "values", (values) => show(values[name]));
  return h("label", { title: help }, input.type === "checkbox" ? [input, label] : [label, input, readout]);
}

/** Each kind of pane returns its element, and a function that updates it. */
const PANES = {
  graph() {
    const graph = canvas({ onpick() {}, ontoggle() {} });
    graph.element.role = "img";
    graph.element.ariaLabel = "Graph. Arrows pan, + and - zoom, 0 fits.";
    let shown;
    return [graph.element, ({ svg, styles, notes }) => {
      if (svg !== shown) graph.show((shown = svg), "");
      for (const part of graph.element.querySelectorAll("[data-key]")) {
        const { key } = part.dataset;
        // An edge's key names both of its ends.
        const idle = key.split(" ").some((end) => styles[end] === "idle");
        for (const style of STYLES) part.classList.toggle(style, style === (idle ? "idle" : styles[key]));
        const note = part.querySelector(":scope > text:nth-of-type(2)");
        if (note && key in notes) note.textContent = notes[key];
      }
    }];
  },
  text() {
    const element = h("pre", { tabindex: 0 });
    return [element, ({ pieces }) => {
      element.replaceChildren(...pieces.map(([text, style]) => (style ? h("mark", { class: style }, text) : text)));
      const mark = element.querySelector(".now, .wrong");
      const top = mark && mark.offsetTop - element.scrollTop;
      if (top < 0 || top > element.clientHeight - 40) element.scrollTop += top - element.clientHeight / 3;
    }];
  },
  table() {
    const element = h("dl");
    const row = ({ name, value, style, bar }) => h(
      "div",
      { class: style },
      h("dt", {}, name),
      h("dd", {}, value),
      bar !== null && h("span", { class: "rl-meter", style: `width: ${100 * bar}%` }),
    );
    return [element, ({ entries, when_empty }) => {
      element.replaceChildren(...(entries.length ? entries.map(row) : [h("i", {}, when_empty)]));
    }];
  },
  choice(model) {
    const element = h("div", { class: "rl-options" });
    return [element, ({ title, options, chosen }) => {
      const hadFocus = element.contains(document.activeElement);
      element.replaceChildren(...options.map((name, option) => {
        const choose = () => ask(model, "choose", { title, option });
        return button(name, "Make this choice instead", choose, { "aria-pressed": String(option === chosen) });
      }));
      if (hadFocus) element.children[chosen].focus();
    }];
  },
};

/** Panes are reused between steps, which preserves the zoom, the scroll position and the focus. */
function stage(model) {
  const element = h("div", { class: "rl-columns" });
  const kept = new Map();
  const setChildren = (parent, children) => {
    for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
    children.forEach((child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at]));
  };
  const keep = (key, make) => kept.get(key) ?? kept.set(key, make()).get(key);
  const pane = ({ kind }, column, row) => keep(`${kind} ${column} ${row}`, () => {
    const [body, update] = PANES[kind](model);
    const heading = h("h4");
    return { heading, update, section: h("section", { class: `rl-${kind}-pane` }, heading, body) };
  });
  watch(model, "slide", ({ columns = [] }) => {
    setChildren(element, columns.map((_, at) => keep(at, () => h("div", { class: "rl-column" }))));
    const views = columns.map((panes, at) => panes.map((spec, row) => pane(spec, at, row)));
    views.forEach((column, at) => setChildren(element.children[at], column.map(({ section }) => section)));
    columns.flat().forEach((spec, at) => {
      const { heading, section, update } = views.flat()[at];
      section.ariaLabel = heading.textContent = spec.title;
      update(spec);
    });
  });
  return element;
}

function stepBar(model) {
  const move = (by) => () => ask(model, "move", { by });
  const back = button("◀ Back", "The previous step (Page Up)", move(-1), { "aria-label": "Back" });
  const next = button("Next ▶", "The next step (Page Down)", move(1), { "aria-label": "Next", class: "rl-primary" });
  const slider = h("input", {
    type: "range",
    class: "rl-gap",
    "aria-label": "step",
    oninput: () => ask(model, "go", { step: Number(slider.value) }),
  });
  const place = h("span", { class: "rl-place" });
  const element = h("div", { class: "rl-row rl-step-bar" }, back, next, slider, place);
  const count = () => {
    const [{ step }, steps] = [model.get("slide"), model.get("steps")];
    slider.max = steps - 1;
    if (!slider.matches(":active")) slider.value = step;
    // Setting `disabled` instead would drop the keyboard focus at the first and last steps.
    back.ariaDisabled = step === 0;
    next.ariaDisabled = step === steps - 1 && !model.get("working");
    place.textContent = `step ${step + 1} of ${steps}`;
    element.hidden = steps === 1 && !model.get("working");
  };
  for (const trait of ["slide", "steps", "working"]) watch(model, trait, count);
  return element;
}

function render({ model, el }) {
  const working = h("span", { class: "rl-gap rl-working", role: "status" });
  const controls = model.get("controls").map((spec) => control(model, spec));
  const caption = h("p", { class: "rl-story", "aria-live": "polite" });
  mount(el, "player", h("div", { class: "rl-row rl-controls" }, controls, working, fullScreen(el)), caption, stage(model), stepBar(model));
  // These are the keys that a presenter's remote control sends.
  el.addEventListener("keydown", (event) => {
    const by = { PageUp: -1, PageDown: 1 }[event.key];
    if (!by) return;
    event.preventDefault();
    ask(model, "move", { by });
  });
  watch(model, "slide", (slide) => (caption.textContent = slide.caption));
  watch(model, "working", (on) => (working.textContent = on ? "Working…" : ""));
}

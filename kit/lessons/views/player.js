/** How much of a lesson must be in view for it to take the clicker's keys from the notebook. */
const SHARE_IN_VIEW = 0.4;
const KEEPS_KEYS = "input, textarea, select, dialog, .jp-Dialog, .rl-explorer";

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

function stepControls(model) {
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
  const element = h("div", { class: "rl-stepping" }, back, next, slider, place);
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

/**
 * Turns the page on the keys that a presenter's clicker sends. They work wherever the focus is, if
 * the lesson is in view and nobody is typing. Returns a function that stops listening.
 */
function followClicker(el, move) {
  let inView = 0;
  const observer = new IntersectionObserver((entries) => {
    const { intersectionRect, boundingClientRect } = entries.at(-1);
    inView = intersectionRect.height / Math.min(boundingClientRect.height || 1, innerHeight);
  }, { threshold: Array.from({ length: 21 }, (_, step) => step / 20) });
  observer.observe(el);

  function isMeant({ target }) {
    if (el.closest(".jupyter-widgets-disconnected")) return false;
    if (document.fullscreenElement) return document.fullscreenElement.contains(el);
    if (el.contains(target)) return inView > 0;
    return inView >= SHARE_IN_VIEW && !target.isContentEditable && !target.closest(KEEPS_KEYS);
  }
  function listener(event) {
    const by = { PageUp: -1, PageDown: 1 }[event.key];
    if (!by || event.ctrlKey || event.metaKey || event.altKey || !isMeant(event)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    move(by);
  }
  addEventListener("keydown", listener, true);
  return () => {
    observer.disconnect();
    removeEventListener("keydown", listener, true);
  };
}

/** Brings the whole lesson into view when it appears, unless the reader is looking elsewhere. */
function unveil(el) {
  const observer = new ResizeObserver(() => {
    if (!el.offsetHeight) return;
    observer.disconnect();
    const { top } = (el.closest(".jp-Cell") ?? el).getBoundingClientRect();
    if (top >= 0 && top < innerHeight) el.closest(".rl-lesson").scrollIntoView({ block: "nearest" });
  });
  observer.observe(el);
}

function render({ model, el }) {
  const working = h("span", { class: "rl-working", role: "status" });
  const controls = model.get("controls").map((spec) => control(model, spec));
  const caption = h("p", { class: "rl-story", "aria-live": "polite" });
  const stepBar = h("div", { class: "rl-row rl-step-bar" }, stepControls(model), working, fullScreen(el));
  mount(el, "player", stepBar, h("div", { class: "rl-row rl-controls" }, controls), caption, stage(model));
  watch(model, "slide", (slide) => (caption.textContent = slide.caption));
  watch(model, "working", (on) => (working.textContent = on ? "Working…" : ""));
  unveil(el);
  return followClicker(el, (by) => ask(model, "move", { by }));
}

const CONTROLS = "button, input, select, textarea, summary, label, [role='option']";
const [MARGIN, STEP] = [6, 10];
// Covering a control is as bad as being this many pixels further from where the user acted.
const COST_OF_COVERING = 90;

/** Returns the part of `frame` that the window and the scrolling boxes around it show. */
function partInView(frame) {
  const whole = frame.getBoundingClientRect();
  let [left, top, right, bottom] = [0, 0, innerWidth, innerHeight];
  for (let around = frame; around && around !== document.body; around = around.parentElement) {
    if (getComputedStyle(around).overflow !== "visible") {
      const box = around.getBoundingClientRect();
      [left, top] = [Math.max(left, box.left), Math.max(top, box.top)];
      [right, bottom] = [Math.min(right, box.right), Math.min(bottom, box.bottom)];
    }
    if (around === document.fullscreenElement) break;
  }
  return bottom - top > 60 ? { left, top, right, bottom } : whole;
}

/** Moves `el` to the place in view that is nearest to the box `used` and hides least. */
function placeNear(el, frame, used) {
  const view = partInView(frame);
  el.style.maxHeight = `${view.bottom - view.top - 2 * MARGIN}px`;
  const { width, height } = el.getBoundingClientRect();
  const gap = (box, x, y) => Math.hypot(Math.max(box.left - x - width, x - box.right, 0), Math.max(box.top - y - height, y - box.bottom, 0));
  const controls = [...frame.querySelectorAll(CONTROLS)]
    .filter((control) => !el.contains(control) && control.checkVisibility?.() !== false)
    .map((control) => control.getBoundingClientRect())
    .filter((box) => box.height && box.bottom > view.top && box.top < view.bottom);
  let best = { cost: Infinity, x: view.left + MARGIN, y: view.top + MARGIN };
  for (let y = view.top + MARGIN; y + height < view.bottom; y += STEP / 2) {
    for (let x = view.left + MARGIN; x + width < view.right; x += STEP) {
      const covered = controls.filter((box) => gap(box, x, y) < MARGIN / 2).length;
      const offCentre = Math.hypot(x + width / 2 - used.left - used.width / 2, y + height / 2 - used.top - used.height / 2);
      const cost = (gap(used, x, y) || 10 * COST_OF_COVERING) + offCentre / 10 + COST_OF_COVERING * covered;
      if (cost < best.cost) best = { cost, x, y };
    }
  }
  const origin = frame.getBoundingClientRect();
  Object.assign(el.style, { left: `${best.x - origin.left}px`, top: `${best.y - origin.top}px` });
}

function messageBox(model, { number, text, is_error, trace, runs, file }) {
  const listing = runs && h("pre", { class: "rl-listing", tabindex: 0, "aria-label": "code" }, code(runs));
  const download = () => downloadFile(...file);
  return h(
    "div",
    is_error ? { class: "rl-alert", role: "alert" } : { class: "rl-notice", role: "status" },
    h(
      "div",
      { class: "rl-gap" },
      is_error ? `⚠ ${text}` : text,
      file && [" ", button("Download", "Save a copy on the machine that runs this browser", download, { class: "rl-link" })],
      listing,
      trace && h("details", {}, h("summary", {}, "Traceback"), h("pre", {}, trace)),
    ),
    button("×", "Dismiss", () => ask(model, "dismiss", { number }), { "aria-label": "dismiss" }),
  );
}

function render({ model, el }) {
  mount(el, "banner");
  const frame = () => el.closest(".rl-explorer");
  // The control that was used last, and its offset in the frame in case it is gone by the reply.
  let used = null;
  const note = ({ target }) => {
    if (!frame()?.contains(target) || el.contains(target)) return;
    const [box, origin] = [target.getBoundingClientRect(), frame().getBoundingClientRect()];
    used = { target, x: box.x - origin.x, y: box.y - origin.y };
  };
  const place = () => {
    if (el.hidden || !frame()) return;
    const [box, origin] = [used?.target.getBoundingClientRect(), frame().getBoundingClientRect()];
    const fallback = new DOMRect(origin.x + (used?.x ?? origin.width / 2), origin.y + (used?.y ?? 0));
    placeNear(el, frame(), box?.height ? box : fallback);
  };
  const listening = new AbortController();
  for (const type of ["click", "input", "keydown", "drop"]) {
    document.addEventListener(type, note, { capture: true, signal: listening.signal });
  }
  const resizing = new ResizeObserver(() => requestAnimationFrame(place));
  resizing.observe(el);

  // A box that stays is not made again, so that its text stays selected.
  let boxes = new Map();
  watch(model, "messages", (messages) => {
    const earlier = boxes;
    boxes = new Map(messages.map((message) => [message.number, earlier.get(message.number) ?? messageBox(model, message)]));
    for (const [number, box] of earlier) if (!boxes.has(number)) box.remove();
    const added = [...boxes.values()].filter((box) => !el.contains(box));
    el.append(...added);
    el.hidden = !boxes.size;
    if (frame()) resizing.observe(frame());
    if (added.length) place();
    const listing = added.at(-1)?.querySelector(".rl-listing");
    if (listing && frame()?.contains(document.activeElement)) {
      listing.focus({ preventScroll: true });
      getSelection().selectAllChildren(listing);
    }
  });
  return () => (listening.abort(), resizing.disconnect());
}

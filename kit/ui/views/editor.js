// The Relay editor: a transparent textarea over a coloured copy of the lines that are in view.
// The textarea owns the text. Only another program, or an edit in another view, ever replaces it.

const SPARE_LINES = 10;
const COLOURED_COLUMNS = 1000;

/** Returns a function that splits text into the same runs as `highlight.py`, by its rules. */
function relayLexer(rules) {
  const pattern = new RegExp(rules.map(([rule], index) => `(?<r${index}>${rule})`).join("|"), "g");
  return (text) => {
    const runs = [];
    const add = (style, piece) => (runs.at(-1)?.[0] === style ? (runs.at(-1)[1] += piece) : runs.push([style, piece]));
    let column = 0;
    pattern.lastIndex = 0;
    for (let token; (token = pattern.exec(text)); ) {
      add(rules.find((_, index) => token.groups[`r${index}`] !== undefined)[1], token[0]);
      const newline = token[0].lastIndexOf("\n");
      column = newline < 0 ? column + token[0].length : token[0].length - newline;
      if (column > COLOURED_COLUMNS) {
        const start = pattern.lastIndex;
        pattern.lastIndex = lineEnd(text, start);
        add("", text.slice(start, pattern.lastIndex));
      }
    }
    return runs;
  };
}

const lineStart = (text, at) => (at > 0 ? text.lastIndexOf("\n", at - 1) + 1 : 0);
const lineEnd = (text, at) => (text.indexOf("\n", at) + 1 || text.length + 1) - 1;

function lineStarts(text) {
  const starts = [0];
  for (let at = 0; (at = text.indexOf("\n", at) + 1); ) starts.push(at);
  return starts;
}

/** `aligned` is the listing beside the text, which scrolls with it when it shows the types. */
function editor(model, colour, { element: aligned, spread }) {
  const area = h("textarea", {
    "aria-label": "Relay source",
    "data-lm-suppress-shortcuts": "true",
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    readonly: !model.get("editable"),
  });
  const [numbers, ruler, selected, coloured, underlined] = ["numbers", "ruler", "selected", "coloured", "underlined"].map((name) => {
    return h("pre", { class: `rl-${name}`, "aria-hidden": "true" });
  });
  const sheet = h("div", { class: "rl-page" }, ruler, selected, coloured, underlined, area);
  const rows = lineRows(area, ruler);
  const element = h("div", { class: "rl-editor" }, h("div", { class: "rl-gutter" }, numbers), sheet);
  const callout = h("div", { class: "rl-callout", role: "status" });
  const showsTypes = () => !element.hidden && model.get("beside") === "Types";
  let [text, starts, painted] = ["", [0], ""];
  const lineAt = (offset) => starts.findLastIndex((start) => start <= offset);

  function paint() {
    const error = model.get("error");
    element.style.setProperty("--digits", Math.max(`${starts.length}`.length, 2));
    if (rows.update(text)) spread((line) => rows.height(line) / LINE_HEIGHT);
    callout.style.setProperty("--top", `${element.hidden ? 0 : PADDING + rows.top((error.line ?? 1) - 1) - area.scrollTop}px`);
    if (element.hidden) return;
    const last = Math.min(starts.length, rows.lineAt(area.scrollTop + area.clientHeight) + SPARE_LINES);
    let first = Math.min(Math.max(rows.lineAt(area.scrollTop) - SPARE_LINES, 0), last - 1);
    // Colouring must start before any comment that is still open there.
    const opened = text.lastIndexOf("/*", starts[first]);
    if (opened > text.lastIndexOf("*/", starts[first] - 2)) first = lineAt(opened);
    const [from, upto] = [starts[first], starts[last] ?? text.length];
    if (painted !== text.slice(from, upto)) coloured.replaceChildren(...code(colour((painted = text.slice(from, upto)))));

    const mark = (layer, range) => {
      if (!range || !link.isInStep() || range[1] < from || range[0] > upto) return layer.replaceChildren();
      const [start, end] = [Math.max(range[0], from), Math.min(range[1], upto)];
      layer.replaceChildren(text.slice(from, start), h("mark", {}, text.slice(start, end) || " "), text.slice(end, lineEnd(text, end)));
    };
    mark(selected, model.get("marked").range);
    mark(underlined, error.range);
    const lines = Array.from({ length: last - first }, (_, index) => first + index + 1);
    numbers.replaceChildren(...lines.map((line) => h("div", { class: line === error.line && "rl-wrong", style: `height: ${rows.height(line - 1)}px` }, line)));
    element.style.setProperty("--x", `${-area.scrollLeft}px`);
    element.style.setProperty("--y", `${rows.top(first) - area.scrollTop}px`);
    if (showsTypes()) aligned.scrollTop = area.scrollTop;
    aligned.style.setProperty("--caret", `${PADDING + rows.top(lineAt(area.selectionStart))}px`);
  }

  function reread() {
    text = area.value;
    starts = lineStarts(text);
    paint();
  }

  /** Another program opens at its top, unless that would leave `main` out of sight. */
  function replaced(isOther) {
    reread();
    const main = rows.top(lineAt(Math.max(text.search(/^def @main\b/m), 0)));
    if (isOther) area.scrollTo(0, main > area.clientHeight - 4 * LINE_HEIGHT && !model.get("notice") ? main : 0);
  }

  function scrollTo([start]) {
    const scrollBy = (top) => {
      if (top < 0 || top > area.clientHeight - 2 * LINE_HEIGHT) area.scrollTop += top - area.clientHeight / 3;
      paint();
    };
    const firstMark = () => sheet.querySelector("mark")?.getClientRects()[0];
    const frame = area.getBoundingClientRect();
    // A mark is painted only near the view, and may be on a later row of its line.
    paint();
    if (!firstMark()) scrollBy(rows.top(lineAt(start)) - area.scrollTop);
    scrollBy(firstMark()?.top - frame.top);
    const box = firstMark();
    if (box && (box.left < frame.left || box.right > frame.right)) {
      const left = box.left - frame.left + area.scrollLeft;
      area.scrollLeft = Math.min(left - 2 * PADDING, left + box.width + 3 * PADDING - area.clientWidth);
    }
  }

  function goToError() {
    store(model, "tab", "Relay");
    const { range = [0] } = model.get("error");
    area.focus({ preventScroll: true });
    area.setSelectionRange(range[0], range[0]);
    scrollTo(range);
  }

  const link = textLink(model, area, replaced);
  const listening = new AbortController();
  const on = (target, type, listener) => target.addEventListener(type, listener, { signal: listening.signal });
  on(area, "input", () => {
    queueMicrotask(reread); // The character must appear even if the kernel has gone and sending fails.
    link.edited();
  });
  on(document, "selectionchange", () => {
    if (document.activeElement !== area) return;
    link.moved();
    if (showsTypes()) paint();
  });
  on(area, "click", () => link.moved(true));
  on(area, "scroll", paint);
  on(area, "contextmenu", (event) => event.stopPropagation());
  on(area, "keydown", editingKeys(area, () => {
    link.flush();
    ask(model, "run");
  }));
  // Whatever the user does next must reach the kernel after the newest text.
  on(area, "blur", link.flush);
  on(window, "beforeunload", link.flush);
  on(aligned, "wheel", (event) => {
    if (!showsTypes() || Math.abs(event.deltaY) <= Math.abs(event.deltaX)) return;
    event.preventDefault();
    area.scrollTop += event.deltaY;
  });
  new ResizeObserver(paint).observe(area);

  for (const trait of ["document", "answered"]) watch(model, trait, link.answered);
  for (const trait of ["answered", "runs"]) model.on(`change:${trait}`, () => queueMicrotask(paint));
  watch(model, "marked", ({ range, scroll }) => queueMicrotask(() => (scroll && !element.hidden ? scrollTo(range) : paint())));
  watch(model, "error", ({ reason, line }) => {
    callout.hidden = !reason;
    area.ariaInvalid = Boolean(reason);
    callout.replaceChildren(
      button(line ? `Line ${line}` : "Error", "Go to the error", goToError, { class: "rl-link" }),
      `: ${reason}`,
      h("small", {}),
    );
    paint();
  });
  const close = () => {
    link.flush();
    listening.abort();
  };
  return { element, callout, paint, close, dismissCopies: link.dismissCopies };
}

/** The line between the text and the picture, which the pointer or the arrow keys move. */
function divider(stage) {
  const element = h("div", { class: "rl-divider", role: "separator", tabindex: 0, "aria-label": "width of the text", "aria-orientation": "vertical" });
  let share = 50;
  const place = (percent) => {
    element.ariaValueNow = share = Math.round(Math.min(Math.max(percent, 15), 85));
    stage.style.setProperty("--split", `${share}%`);
  };
  place(share);
  element.onpointerdown = (event) => element.setPointerCapture(event.pointerId);
  element.onpointermove = ({ pointerId, clientX }) => {
    const { left, width } = stage.getBoundingClientRect();
    if (element.hasPointerCapture(pointerId)) place((100 * (clientX - left)) / width);
  };
  element.onkeydown = ({ key }) => place(share + ({ ArrowLeft: -5, ArrowRight: 5 }[key] ?? 0));
  return element;
}

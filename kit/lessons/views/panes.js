// The panes of a slide, as `panes.py` formats them.

const STYLES = ["now", "hole", "idle", "wrong", "gone"];
/** A graph is as large as fits, with titles from 14 to 22 px high. */
const GRAPH_SCALES = [1.17, 1.8];

/** Colours code, and lets a line break after an opening bracket, rather than within a name. */
function breakable([colour, text]) {
  return text.split(/(?<=\()/).flatMap((piece) => [...code([[colour, piece]]), piece.endsWith("(") && h("wbr")]);
}

/** A long line wraps, and its rest is indented further than its start. */
function codeLine(stretches) {
  const parts = stretches.map(([style, runs]) => h(style ? "mark" : "span", { class: style }, runs.flatMap(breakable)));
  const line = h("div", {}, parts, "\n");
  line.style.setProperty("--indent", `${line.textContent.match(/^ */)[0].length + 3}ch`);
  return line;
}

function download(name, text) {
  const address = URL.createObjectURL(new Blob([text]));
  h("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

/** Each kind of pane returns its element, and a function that updates it. */
const PANES = {
  graph() {
    const graph = canvas({ onpick() {}, ontoggle() {}, scales: GRAPH_SCALES });
    graph.element.role = "img";
    graph.element.ariaLabel = "Graph. Arrows pan, + and - zoom, 0 fits.";
    let shown;
    return [graph.element, ({ svg, styles, notes }) => {
      if (svg !== shown) graph.show((shown = svg));
      for (const part of graph.element.querySelectorAll("[data-key]")) {
        const { key } = part.dataset;
        // An edge's key names both of its ends.
        const idle = key.split(" ").some((end) => styles[end] === "idle");
        for (const style of STYLES) part.classList.toggle(style, style === (idle ? "idle" : styles[key]));
      }
      graph.annotate(notes);
      const marked = Object.keys(styles).findLast((key) => ["now", "wrong"].includes(styles[key]));
      if (marked) graph.reveal(marked);
    }];
  },
  text(model, heading) {
    const element = h("pre", { tabindex: 0 });
    const showMark = () => {
      const marks = [...element.querySelectorAll(".now, .wrong")].map((mark) => mark.parentNode);
      if (!marks.length) return;
      const [top, bottom] = [marks[0].offsetTop, marks.at(-1).offsetTop + marks.at(-1).offsetHeight];
      const spare = Math.max(element.clientHeight - (bottom - top), 0);
      if (top < element.scrollTop || bottom > element.scrollTop + element.clientHeight) element.scrollTop = top - spare / 2;
    };
    new ResizeObserver(showMark).observe(element);
    return [element, ({ title, lines, file }) => {
      element.replaceChildren(...lines.map(codeLine));
      if (file) heading.append(button("Download", `Save ${title} on this computer`, () => download(title, file)));
      showMark();
    }];
  },
  changes() {
    const element = h("div", { class: "rl-pane rl-wrapped", tabindex: 0 });
    return [element, (pane) => element.replaceChildren(...paneParts(pane))];
  },
  table() {
    const element = h("dl");
    const row = ({ name, value, style, bar }) => h(
      "div",
      { class: style },
      h("dt", {}, name),
      // A list of variables wraps between them.
      h("dd", {}, value.split(/(?<=, )(?=%)/).map((part) => h("span", {}, part))),
      bar !== null && h("span", { class: "rl-meter" }, h("span", { style: `width: ${100 * bar}%` })),
    );
    return [element, ({ entries, when_empty }) => {
      element.replaceChildren(...(entries.length ? entries.map(row) : [h("i", {}, when_empty)]));
    }];
  },
  choice(model) {
    const element = h("div", { class: "rl-options" });
    return [element, ({ title, options, chosen }) => {
      const hadFocus = element.contains(document.activeElement);
      element.replaceChildren(...options.map((name) => {
        const choose = () => ask(model, "choose", { title, option: name });
        return button(name, "Make this choice instead", choose, { "aria-pressed": String(name === chosen) });
      }));
      if (hadFocus) element.children[options.indexOf(chosen)].focus();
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
    const heading = h("h4");
    const [body, update] = PANES[kind](model, heading);
    return { heading, update, section: h("section", { class: `rl-${kind}-pane` }, heading, body) };
  });
  watch(model, "slide", ({ columns = [], stale = false }) => {
    element.classList.toggle("rl-outdated", stale);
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

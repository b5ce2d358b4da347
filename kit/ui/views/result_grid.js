/** The nearest cell in the next row up or down, which may be in another band of programs. */
function cellBeyond(cells, from, direction) {
  const origin = from.getBoundingClientRect();
  let [best, least] = [from, Infinity];
  for (const cell of cells) {
    const box = cell.getBoundingClientRect();
    const rise = Math.round(box.top - origin.top) * direction;
    const distance = rise * 1e4 + Math.abs(box.left - origin.left);
    if (rise > 0 && distance < least) [best, least] = [cell, distance];
  }
  return best;
}

/** The grid of programs by targets. Groups of programs wrap into bands, as words do into lines. */
function resultGrid(model) {
  const bands = h("div", { class: "rl-bands" });
  const grid = h("div", { class: "rl-grid", role: "group", "aria-label": "programs by targets" }, bands);
  const hint = h("p", { class: "rl-advice" });
  let cells = [];
  let current = null;
  let laidOut = null;

  const makeCurrent = (cell) => {
    if (current) current.tabIndex = -1;
    current = cell;
    if (current) current.tabIndex = 0;
  };
  const open = (cell) => store(model, "opened", cell?.number ?? null);
  const openedCell = () => bands.querySelector('[aria-expanded="true"]');
  const markOpened = () => {
    openedCell()?.removeAttribute("aria-expanded");
    cells.find((cell) => cell.number === model.get("opened"))?.setAttribute("aria-expanded", true);
  };

  function layOut(layout, targets) {
    const [wasAt, hadFocus] = [current?.number, current?.matches(":focus")];
    cells = [];
    const groups = (layout.groups ?? []).map(({ caption, programs }) => {
      const own = programs.flatMap(([position, program]) => targets.map((target, place) => {
        const cell = h("button", { type: "button", class: "rl-cell", tabindex: -1 });
        return Object.assign(cell, { number: position * targets.length + place, about: `${program} on ${target}` });
      }));
      cells.push(...own);
      const show = () => ask(model, "show_program", { index: programs[0][0] });
      return h(
        "div",
        { class: "rl-group", style: `--programs: ${programs.length}` },
        programs.length > 1 ? h("span", {}, caption) : button(caption, "Show this program", show, { class: "rl-link", tabindex: -1 }),
        h("div", { class: "rl-names", "aria-hidden": "true" }, targets.map((target) => h("div", { class: "rl-clipped", title: target }, target))),
        h("div", { class: "rl-cells" }, own),
      );
    });
    bands.replaceChildren(...groups);
    grid.classList.toggle("rl-wide", Boolean(layout.wide));
    grid.style.setProperty("--targets", targets.length);
    grid.style.setProperty("--letters", Math.max(0, ...targets.map((target) => target.length)));
    grid.style.setProperty("--count", cells.length / (targets.length || 1));
    makeCurrent(cells.find((cell) => cell.number === wasAt) ?? cells[0]);
    if (hadFocus) current?.focus({ preventScroll: true });
    markOpened();
  }

  function draw() {
    const [layout, { targets = [] }] = [model.get("grid"), model.get("heading")];
    const { signs = "", texts = [], hint: advice = "" } = model.get("cells");
    if (laidOut?.layout !== layout || laidOut.targets !== targets.join("\n")) layOut(layout, targets);
    laidOut = { layout, targets: targets.join("\n") };
    grid.hidden = hint.hidden = !cells.length;
    hint.textContent = advice;
    cells.forEach((cell, at) => {
      const text = `${signs[at]} ${texts[at] ?? ""}`.trim();
      if (cell.dataset.kind && cell.textContent === text) return;
      const { style, words } = layout.kinds[signs[at]] ?? { style: "none", words: "no result" };
      cell.dataset.kind = style;
      cell.textContent = text;
      cell.title = cell.ariaLabel = `${cell.about}: ${words}`;
    });
  }

  bands.addEventListener("click", ({ target: cell }) => {
    if (!cell.matches(".rl-cell")) return;
    makeCurrent(cell);
    open(cell.number === model.get("opened") ? null : cell);
  });
  bands.addEventListener("keydown", (event) => {
    const [at, step] = [cells.indexOf(current), model.get("heading").targets.length];
    const isNew = (cell) => cell.dataset.kind === "new";
    const moves = {
      ArrowLeft: () => cells[at - step],
      ArrowRight: () => cells[at + step],
      ArrowUp: () => cellBeyond(cells, current, -1),
      ArrowDown: () => cellBeyond(cells, current, 1),
      Home: () => cells[at % step],
      End: () => cells.at((at % step) - step),
      n: () => cells.slice(at + 1).find(isNew) ?? cells.find(isNew),
    };
    if (event.key === "Escape") return open(null);
    if (!moves[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    makeCurrent(moves[event.key]() ?? current);
    current.focus();
    if (model.get("opened") !== null) open(current);
  });
  // The grid shrinks to make room for a line, which must not hide that line's cell.
  new ResizeObserver(() => {
    const below = openedCell()?.getBoundingClientRect().bottom - grid.getBoundingClientRect().bottom;
    if (below > 0) grid.scrollTop += below + 2;
  }).observe(grid);
  for (const trait of ["heading", "grid", "cells"]) watch(model, trait, draw);
  watch(model, "opened", markOpened);
  return [grid, hint];
}

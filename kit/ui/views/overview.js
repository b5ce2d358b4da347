function verdictTable({ columns, rows }) {
  const headings = columns.map(({ text, tone, meaning }) => {
    return h("th", { scope: "col", class: "rl-number", title: meaning }, h("span", { class: `rl-verdict ${tone}` }, text));
  });
  const lines = rows.map(([target, ...counts]) => h(
    "tr",
    {},
    h("td", { title: target }, h("div", { class: "rl-name rl-clipped" }, target)),
    counts.map((count) => h("td", { class: "rl-number" }, count ? count.toLocaleString("en") : "·")),
  ));
  const corner = h("th", { scope: "col", title: "A build that meets a known fault is counted under its target, and its retry in the last row" }, "builds by target");
  return h("table", {}, h("thead", {}, h("tr", {}, corner, headings)), h("tbody", {}, lines));
}

/** Returns the outline of a step chart that rises by one at each fraction of the width. */
function staircase(shares) {
  const corner = (share, count) => `${100 * share}% ${100 - (100 * count) / (shares.length || 1)}%`;
  const rises = shares.flatMap((share, at) => [corner(share, at), corner(share, at + 1)]);
  return `polygon(${[corner(0, 0), ...rises, corner(1, shares.length), corner(1, 0)]})`;
}

function render({ model, el }) {
  const totals = h("div", { class: "rl-totals" });
  const verdicts = h("div", { class: "rl-table", role: "region", "aria-label": "verdicts by target", tabindex: 0 });
  const [most, end, area] = [h("span"), h("span"), h("div")];
  const chart = h("div", { class: "rl-staircase", role: "img" }, area);
  const timeline = h(
    "div",
    { class: "rl-timeline" },
    h("span", { class: "rl-caption" }, "distinct findings over time"),
    most,
    chart,
    h("span", {}, "0"),
    end,
  );
  mount(el, "overview", totals, verdicts, timeline);

  watch(model, "totals", (all) => {
    totals.replaceChildren(...all.map(([figure, what]) => h("div", {}, h("b", {}, figure), " ", what)));
  });
  watch(model, "verdicts", (table) => verdicts.replaceChildren(verdictTable(table)));
  watch(model, "timeline", ({ shares, span }) => {
    area.style.clipPath = staircase(shares);
    most.textContent = shares.length || "";
    end.textContent = span;
    chart.ariaLabel = `${shares.length} distinct findings in ${span}`;
  });
}

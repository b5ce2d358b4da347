function versionHeading({ name, help, missing }, offerInstall) {
  const short = name.includes("/") ? name.split("/").slice(-3, -2)[0] ?? name : name;
  return h("th", { scope: "col", title: `${name}: ${help}` }, short, missing && offerInstall({ name, help }));
}

function surveyCell(model, cell, line, { name: version, missing }) {
  if (!cell) return h("td", { title: missing ? "Not installed" : "This build is not available on this version" });
  if (!cell.text) return h("td", { class: "rl-waiting" }, cell.waiting ? "…" : "not run");
  return h("td", {}, button(cell.text, `${cell.help}. ${cell.meaning}`, () => ask(model, "choose", { line, version }), {
    class: `rl-verdict ${cell.tone}`,
    "aria-label": `${line} on ${version}: ${cell.help}`,
    "aria-pressed": String(cell.chosen),
    "data-cell": `${line} ${version}`,
  }), cell.mark ? h("span", { class: "rl-mark" }, cell.mark) : null);
}

function findingParts(model, { text, tone, about, message, details, known, pass, node, has_diff: hasDiff, doing }) {
  if (!text) return [];
  const link = (label, tab) => button(label, `Open the ${tab} tab`, () => ask(model, "open", { tab }), { class: "rl-link" });
  const paragraph = ([headline, ...evidence], more) => {
    return h("div", { class: "rl-found" }, h("b", {}, headline), " ", more, evidence.map((line) => h("p", {}, line)));
  };
  return [
    h("div", { class: "rl-row" }, h("span", { class: `rl-verdict ${tone}` }, text), h("span", { class: "rl-clipped", title: about }, about)),
    details ? h("details", {}, h("summary", { class: "rl-clipped" }, message), h("pre", {}, details)) : h("p", {}, message),
    known && h("p", {}, `Known TVM fault: ${known}`),
    pass && paragraph(pass, hasDiff && link("Show", "Diff")),
    node && paragraph(node, link("Show", "Graph")),
    doing && h("div", { class: "rl-row" }, h("progress", { "aria-label": "progress of the search" }), doing),
  ].filter(Boolean);
}

function render({ model, el }) {
  const install = installStrip(model);
  const summary = h("b", { role: "status" });
  const [head, body] = [h("thead"), h("tbody")];
  const finding = h("div", { class: "rl-finding", role: "region", "aria-label": "finding", tabindex: 0 });
  const matrix = h("div", { class: "rl-matrix" }, summary, h("table", { "aria-label": "versions by pipelines" }, head, body));
  mount(el, "survey", matrix, finding, install.element);

  let shownVersions = "";
  watch(model, "table", ({ summary: line, versions, lines }) => {
    summary.textContent = line || (lines.length ? (model.get("running") ? "Running…" : "Stopped before any verdict.") : "Press Reproduce to run the report on each TVM version.");
    summary.classList.toggle("rl-waiting", !line);
    if (shownVersions !== JSON.stringify(versions)) {
      shownVersions = JSON.stringify(versions);
      const headings = versions.map((version) => versionHeading(version, install.offer));
      head.replaceChildren(h("tr", {}, h("th", { scope: "col" }, "TVM"), headings));
    }
    const focused = body.querySelector(":focus")?.dataset.cell;
    body.replaceChildren(...lines.map(({ label, aside, role, help, cells }) => h(
      "tr",
      { class: `rl-${role}` },
      h("th", { scope: "row", title: `${label}\n${help}` }, label, aside),
      cells.map((cell, at) => surveyCell(model, cell, label, versions[at])),
    )));
    [...body.querySelectorAll("button")].find((cell) => cell.dataset.cell === focused)?.focus();
  });
  watch(model, "finding", (found) => finding.replaceChildren(...findingParts(model, found)));
}

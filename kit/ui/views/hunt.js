function render({ model, el }) {
  const field = (label, title, step) => h("input", { type: "number", min: 0, step, placeholder: "any", "aria-label": label, title });
  const fields = {
    count: field("count", "Stop when the hunt has tried this many programs in all. Leave empty for no limit", 1),
    minutes: field("minutes", "Stop after this many minutes. Leave empty for no limit", "any"),
  };
  const goal = () => Object.fromEntries(Object.entries(fields).map(([name, { value }]) => [name, value ? Number(value) : null]));
  for (const input of Object.values(fields)) input.addEventListener("input", () => store(model, "goal", goal()));
  const start = button("", "Hunt until either limit is reached", () => ask(model, "start", goal()), { class: "rl-primary" });
  const stop = button("Stop", "Stop now, and keep the results so far", () => ask(model, "stop"), {
    "aria-label": "stop hunting",
  });
  const back = button("← Findings", "Go back to the list of findings", () => ask(model, "back"));
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  const sources = Object.entries(model.get("state").offered ?? {}).map(([value, [label, title]]) => {
    const box = h("input", { type: "checkbox", value, onchange: () => store(model, "sources", ticked()) });
    return h("label", { title }, box, label);
  });
  const boxes = sources.map((label) => label.firstChild);
  const progress = h("progress", { "aria-label": "progress of the hunt" });
  const status = h("span", { role: "status" });
  const elsewhere = h("span", { class: "rl-elsewhere" });
  const [light, warnings] = [h("span"), h("div", { class: "rl-warnings" })];
  const [name, plan] = [h("b"), h("span")];
  mount(
    el,
    "hunt",
    back,
    start,
    stop,
    h("label", {}, "up to", fields.count, "programs,"),
    h("label", {}, "for", fields.minutes, "minutes"),
    h("span", { class: "rl-row rl-origins", role: "group", "aria-label": "sources of programs" }, "from", sources),
    h("span", { class: "rl-row rl-gap rl-plan" }, name, plan),
    h("div", { class: "rl-standing" }, progress, light, status, elsewhere, warnings),
  );

  const draw = () => {
    const [state, running] = [model.get("state"), model.get("running")];
    const isLive = running || Boolean(state.elsewhere);
    start.textContent = isLive ? "Running" : state.verb;
    handOver([start], stop, () => {
      start.disabled = isLive;
      stop.disabled = !running;
    });
    el.classList.toggle("rl-live", isLive);
    progress.hidden = !isLive;
    elsewhere.textContent = state.elsewhere;
    for (const input of Object.values(fields)) input.disabled = isLive;
    for (const box of boxes) box.disabled = isLive || !state.is_new;
    if (state.done) progress.value = state.done;
    else progress.removeAttribute("value");
    status.textContent = state.text || "No hunt is running.";
    Object.assign(light, { hidden: !state.light, textContent: state.light?.text, className: `rl-verdict rl-light ${state.light?.tone}` });
    warnings.replaceChildren(...state.warnings.map((text) => h("div", {}, `⚠ ${text}`)));
    Object.assign(name, { textContent: state.store, title: state.path });
    plan.textContent = state.plan;
  };
  watch(model, "state", draw);
  watch(model, "running", draw);
  watch(model, "sources", (names) => boxes.forEach((box) => (box.checked = names.includes(box.value))));
  watch(model, "goal", (limits) => {
    const shown = goal();
    for (const [key, input] of Object.entries(fields)) if (shown[key] !== limits[key]) input.value = limits[key] ?? "";
  });
  watch(model, "exploring", (number) => {
    back.hidden = !number;
    el.classList.toggle("rl-exploring", Boolean(number));
  });
}

function render({ model, el }) {
  const field = (label, title, step) => h("input", { type: "number", min: 0, step, placeholder: "any", "aria-label": label, title });
  const fields = {
    count: field("count", "Stop when the hunt has tried this many programs in all. Leave empty for no limit", 1),
    minutes: field("minutes", "Stop after this many minutes. Leave empty for no limit", "any"),
  };
  const start = button("", "Hunt until either limit is reached", () => {
    const goal = Object.entries(fields).filter(([, { value }]) => value);
    ask(model, "start", Object.fromEntries(goal.map(([name, { value }]) => [name, Number(value)])));
  }, { class: "rl-primary" });
  const stop = button("Stop", "Stop now, and keep the results so far", () => ask(model, "stop"), {
    "aria-label": "stop hunting",
  });
  const back = button("← Findings", "Close the explorer", () => ask(model, "back"));
  const progress = h("progress", { "aria-label": "progress of the hunt" });
  const status = h("span", { role: "status" });
  const [name, plan] = [h("b"), h("span", { class: "rl-clipped" })];
  mount(
    el,
    "hunt",
    back,
    start,
    stop,
    h("label", {}, "up to", fields.count, "programs,"),
    h("label", {}, "for", fields.minutes, "minutes"),
    progress,
    status,
    h("span", { class: "rl-row rl-gap rl-plan" }, name, plan),
  );

  const draw = () => {
    const [state, running] = [model.get("state"), model.get("running")];
    start.textContent = state.verb;
    handOver([start], stop, () => {
      start.disabled = running || state.is_elsewhere;
      stop.disabled = progress.hidden = !running;
    });
    for (const input of Object.values(fields)) input.disabled = running;
    if (state.done) progress.value = state.done;
    else progress.removeAttribute("value");
    status.textContent = state.text;
    Object.assign(name, { textContent: state.store, title: state.path });
    plan.textContent = plan.title = state.plan;
  };
  watch(model, "state", draw);
  watch(model, "running", draw);
  watch(model, "goal", (goal) => {
    for (const [key, input] of Object.entries(fields)) input.value = goal[key] ?? "";
  });
  watch(model, "exploring", (number) => {
    back.hidden = !number;
    el.classList.toggle("rl-exploring", Boolean(number));
  });
}

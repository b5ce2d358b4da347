const DOUBLE_PRESS_MS = 500;

/** Drops the rest of a double click, which may land on whatever has moved under the pointer. */
function ignoreRepeatedClicks() {
  const ended = new AbortController();
  const drop = (event) => {
    if (event.detail < 2) return ended.abort();
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click"]) window.addEventListener(type, drop, { capture: true, signal: ended.signal });
}

function render({ model, el }) {
  const count = (value, label) => {
    return h("input", { type: "number", min: 1, value, "aria-label": label, title: label });
  };
  const seeds = count(50, "How many seeds to run");
  const sweepSeeds = count(5, "How many seeds at each value");
  const swept = h(
    "select",
    { "aria-label": "setting to sweep", title: "The slider to sweep" },
    model.get("sweepable").map(({ name, label }) => h("option", { value: name }, label)),
  );

  let started = -Infinity;
  const start = (action, options) => {
    started = performance.now();
    ignoreRepeatedClicks();
    ask(model, action, options);
  };
  const run = button("Run", "Compile and run this program on the ticked targets", () => start("run"), { class: "rl-primary" });
  const runSeeds = button("Run seeds", "Run consecutive seeds with these settings, starting at the current seed", () => {
    start("run_seeds", { count: Number(seeds.value) });
  });
  const sweep = button("Sweep", "Run a few seeds at each value of one slider", () => {
    start("sweep", { setting: swept.value, count: sweepSeeds.disabled ? 1 : Number(sweepSeeds.value) });
  });
  const stop = button("Stop", "Stop now, and keep the rows so far", () => ask(model, "stop"));
  // Stop takes the focus when a run starts, so a held or doubled key would end the run at once.
  stop.addEventListener("keydown", (event) => {
    const isRepeated = event.repeat || performance.now() - started < DOUBLE_PRESS_MS;
    if (isRepeated && ["Enter", " "].includes(event.key)) event.preventDefault();
  });

  mount(
    el,
    "run",
    h("div", { class: "rl-row" }, run, stop),
    h("div", { class: "rl-row" }, runSeeds, h("span", { class: "rl-gap" }, "from here"), "×", seeds),
    h("div", { class: "rl-row" }, sweep, swept, "×", sweepSeeds),
  );

  const enable = () => handOver([run, runSeeds, sweep], stop, () => {
    const [running, hasSeeds] = [model.get("running"), model.get("has_seeds")];
    run.disabled = running;
    runSeeds.disabled = sweep.disabled = running || !hasSeeds;
    stop.disabled = !running;
    seeds.disabled = swept.disabled = !hasSeeds;
    // A size sweep scales one program, so it uses only the current seed.
    sweepSeeds.disabled = !hasSeeds || swept.value === model.get("size");
    for (const [control, help] of helps) control.title = hasSeeds ? help : "This needs a generated program. Choose a preset first";
  });
  const helps = [runSeeds, sweep].map((control) => [control, control.title]);
  swept.onchange = enable;
  for (const trait of ["running", "has_seeds"]) watch(model, trait, enable);
  // Running the cell again removes this view and its Stop button, so stop the run too.
  return () => model.get("running") && ask(model, "stop");
}

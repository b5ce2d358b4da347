const PIECE_BYTES = 4_000_000;
const TYPING_MS = 400;
const HINT = `Paste a bug report here: the whole issue, or just its program.

The program may be Relay text, TVMScript or a Python script. You can also drop an ONNX model here, or inputs as .json or .npz.`;

async function upload(model, file) {
  const data = await file.arrayBuffer();
  for (let at = 0; at === 0 || at < data.byteLength; at += PIECE_BYTES) {
    const place = { name: file.name, first: at === 0, last: at + PIECE_BYTES >= data.byteLength };
    ask(model, "upload", place, [data.slice(at, at + PIECE_BYTES)]);
  }
}

async function uploadAll(model, files) {
  for (const file of [...files]) await upload(model, file);
}

/** Sends a field's text when typing pauses. The kernel's copy may lag, so it never overwrites typing. */
function typedField(model, element, trait, send, ontype) {
  let timer = null;
  element.addEventListener("input", () => {
    clearTimeout(timer);
    ontype();
    timer = setTimeout(() => {
      timer = null;
      send(element.value);
    }, TYPING_MS);
  });
  watch(model, trait, (text) => {
    if (timer === null && document.activeElement !== element) element.value = text;
  });
  return element;
}

function readingView(model) {
  const element = h("div", { class: "rl-reading", "aria-live": "polite" });
  watch(model, "reading", ({ busy, notes = [], problem, question, names = [], chosen, trust }) => {
    const choice = h(
      "select",
      { "aria-label": "program", onchange: () => ask(model, "choose", { name: choice.value }) },
      h("option", { value: "", disabled: true }, "choose…"),
      names.map((name) => h("option", { value: name }, name)),
    );
    choice.value = chosen ?? "";
    const parts = [
      busy && h("p", {}, "Reading…"),
      question && h("p", { class: "rl-question" }, question),
      (question || names.length > 1) && h("label", {}, "program", choice),
      problem && h("pre", { class: "rl-problem" }, `✗ ${problem}`),
      trust && h(
        "div",
        { class: "rl-trust" },
        h("p", {}, `⚠ ${trust.what}. Nothing has been run.`),
        button("Trust and run this code", "The code runs with your permissions and no sandbox, so read it first", () => {
          ask(model, "trust", { asked: trust.asked });
        }),
        trust.code && h("details", {}, h("summary", {}, "Show the code"), h("pre", {}, trust.code)),
      ),
      ...notes.map((note) => h("p", {}, note)),
    ];
    element.replaceChildren(...parts.filter(Boolean));
  });
  return element;
}

function buildForm(model) {
  const options = (pairs) => pairs.map(([value, label, title]) => h("option", { value, title }, label));
  const fields = {
    target: h("select", { "aria-label": "target" }),
    opt_level: h(
      "select",
      { "aria-label": "opt level", title: "PassContext's opt_level on relay-* targets, and LLVM's on others" },
      options([["", "default"], ...[0, 1, 2, 3, 4].map((level) => [level, level])]),
    ),
    passes: h("textarea", { "aria-label": "passes", placeholder: "e.g. FoldConstant, FuseOps", rows: 1, spellcheck: "false" }),
    pipeline: h("input", { type: "text", "aria-label": "pipeline", placeholder: "default", spellcheck: "false" }),
    vm_mode: h("select", { "aria-label": "VM mode" }, options([["", "bytecode"], ["compiled", "compiled"]])),
  };
  const values = () => ({
    ...Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field.value])),
    passes: fields.passes.value.trim(),
    opt_level: fields.opt_level.value === "" ? null : Number(fields.opt_level.value),
    vm_mode: fields.vm_mode.value || null,
  });
  const fill = () => {
    for (const [name, field] of Object.entries(fields)) field.value = model.get("form")[name] ?? "";
  };
  watch(model, "targets", (targets) => {
    fields.target.replaceChildren(...options(targets.map(([name, help]) => [name, name, help])));
    fill();
  });
  watch(model, "form", fill);
  const rows = [
    ["target", fields.target, "opt", fields.opt_level],
    ["passes", fields.passes],
    ["pipeline", fields.pipeline, "VM", fields.vm_mode],
  ].map(([label, ...rest]) => h("div", { class: "rl-entry" }, h("span", {}, label), rest));
  return { rows, values, onchange: () => store(model, "form", values()) };
}

function render({ model, el }) {
  const form = buildForm(model);
  const go = h("button", { type: "submit", class: "rl-primary", title: "Run the program on every installed TVM, and find the pass that causes any failure" }, "Reproduce");
  const stop = button("Stop", "Stop now, and keep the results so far", () => ask(model, "stop"));
  const holdBack = () => (go.disabled = true);

  const area = h("textarea", { "aria-label": "report", placeholder: HINT, spellcheck: "false" });
  typedField(model, area, "text", (text) => {
    if (text.length < PIECE_BYTES / 4) ask(model, "paste", { text });
    else upload(model, new File([text], "pasted.txt"));
  }, holdBack);
  const inputs = h("input", { type: "text", "aria-label": "inputs", placeholder: 'e.g. {"x": [1, 2]}', spellcheck: "false" });
  typedField(model, inputs, "typed_inputs", (text) => ask(model, "type_inputs", { text }), holdBack);
  const expected = h("input", { type: "text", "aria-label": "expected", placeholder: 'outputs, e.g. {"y": [3]}', spellcheck: "false" });
  typedField(model, expected, "typed_expected", (text) => ask(model, "type_expected", { text }), holdBack);
  const [reportFile, inputsFile] = [h("div", { class: "rl-file" }), h("div", { class: "rl-file" })];
  watch(model, "files", (files) => {
    for (const [field, chip, name, action] of [
      [area, reportFile, files.report, "paste"],
      [inputs, inputsFile, files.inputs, "type_inputs"],
    ]) {
      [field.hidden, chip.hidden] = [Boolean(name), !name];
      const remove = button("×", "Remove this file", () => ask(model, action, { text: "" }), { "aria-label": `remove ${name}` });
      chip.replaceChildren(h("span", { class: "rl-clipped" }, name), remove);
    }
  });

  const picker = h("input", { type: "file", multiple: true, hidden: true, "aria-label": "files" });
  picker.addEventListener("change", () => uploadAll(model, picker.files).then(() => (picker.value = "")));
  el.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  el.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    event.stopPropagation();
    uploadAll(model, event.dataTransfer.files);
  });

  const onsubmit = (event) => {
    event.preventDefault();
    ask(model, "reproduce", { form: form.values() });
  };
  mount(
    el,
    "report",
    h(
      "div",
      { class: "rl-row" },
      h("b", { class: "rl-gap" }, "Report"),
      button("Example", "Fill in a small example report", () => ask(model, "example")),
      button("Upload…", "A report, a program, an ONNX model, or inputs", () => picker.click()),
      picker,
    ),
    area,
    reportFile,
    readingView(model),
    h(
      "form",
      { onsubmit, onchange: form.onchange },
      h("div", { class: "rl-entry" }, h("span", {}, "inputs"), inputs, inputsFile),
      h("div", { class: "rl-entry" }, h("span", {}, "expected"), expected),
      form.rows,
      h("div", { class: "rl-row" }, go, stop),
    ),
  );

  const enable = () => handOver([go], stop, () => {
    go.disabled = !model.get("reading").ready;
    stop.disabled = !(model.get("running") || model.get("reading").busy);
  });
  watch(model, "reading", enable);
  watch(model, "running", enable);
  // Running the cell again removes this view and its Stop button, so stop the work too.
  return () => model.get("running") && ask(model, "stop");
}

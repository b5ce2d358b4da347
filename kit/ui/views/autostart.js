// Runs the first notebook's opening cell, so that the user meets a live explorer.
// Only this one call is ever run unasked: any other text waits for its author.
const NOTEBOOK = "01-explorer.ipynb";
const OPENING_CELL = /^import kit\n\nexplorer = kit\.explorer\((\w+=[\d.]+(, )?)*\)\nexplorer$/;

async function until(find) {
  while (!find()) await new Promise((wake) => setTimeout(wake, 100));
  return find();
}

async function hasExplorer(kernel) {
  const question = { code: "", silent: true, user_expressions: { explorer: "type(explorer)" } };
  const reply = await kernel.requestExecute(question).done;
  return reply.content.user_expressions?.explorer.status === "ok";
}

const app = await until(() => window.jupyterapp);
await app.restored;
const panel = await until(() => {
  return [...app.shell.widgets("main")].find((each) => each.context?.path === NOTEBOOK);
});
await panel.context.ready;
const kernel = await until(() => panel.sessionContext.session?.kernel);
const cell = panel.content.widgets.find((each) => each.model.type === "code");

if (OPENING_CELL.test(cell?.model.sharedModel.getSource())) {
  let edited = false;
  panel.node.addEventListener("keydown", () => (edited = true), { once: true });
  app.shell.collapseLeft();
  if (await hasExplorer(kernel)) {
    // The page was reloaded: show that explorer again, with its settings and its results.
    cell.model.outputs.clear();
    cell.model.trusted = true;
    cell.outputArea.future = kernel.requestExecute({ code: "explorer" });
  } else {
    await cell.constructor.execute(cell, panel.sessionContext);
  }
  const explorer = await until(() => cell.node.querySelector(".rl-explorer"));
  explorer.scrollIntoView({ block: "center" });
  // Merely opening the notebook is no change to it, and must not set off an autosave.
  if (!edited) panel.context.model.dirty = false;
}

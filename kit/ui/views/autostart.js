// Runs the first notebook's opening cell, so that the user meets a live explorer.
// For safety, the cell runs automatically only if it has exactly this form.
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
  return [...app.shell.widgets("main")].find((widget) => widget.context?.path === NOTEBOOK);
});
await panel.context.ready;
const kernel = await until(() => panel.sessionContext.session?.kernel);
const cell = panel.content.widgets.find((widget) => widget.model.type === "code");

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
  // Opening the notebook does not change it, so it must not trigger an autosave.
  if (!edited) panel.context.model.dirty = false;
}

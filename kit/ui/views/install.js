/** A strip that says what an install is before it starts, and then shows its progress. */
function installStrip(model) {
  const element = h("div", { class: "rl-row rl-install", hidden: true });
  const show = (...children) => {
    element.hidden = !children.length;
    element.replaceChildren(...children);
  };
  const title = (name) => (/^\d/.test(name) ? `TVM ${name}` : name);

  const propose = ({ name, help }) => {
    if (model.get("installing").name) return;
    const about = [help, "It is downloaded into your cache folder."].filter(Boolean).join(". ");
    const start = button("Install", "Start the download", () => ask(model, "install", { name }), {
      class: "rl-primary",
    });
    const text = h("span", { class: "rl-gap" }, h("b", {}, `${title(name)}: `), about);
    show(text, start, button("Cancel", "Install nothing", () => show()));
    start.focus();
  };

  // Made once, so that a line of progress does not take Stop from under the pointer.
  const line = h("span", { class: "rl-gap rl-clipped", role: "status" });
  const progress = h("progress", { "aria-label": "progress of the install" });
  const stop = button("Stop", "Stop, and leave nothing behind", () => ask(model, "stop_install"));
  watch(model, "installing", ({ name, line: latest }) => {
    if (!name) return show();
    line.textContent = latest;
    if (!element.contains(line)) show(h("b", {}, `Adding ${title(name)}`), progress, line, stop);
  });

  const offer = (what) => {
    const label = `install ${what.name}`;
    return button("Install…", `Add ${title(what.name)}`, () => propose(what), { "aria-label": label });
  };
  return { element, offer };
}

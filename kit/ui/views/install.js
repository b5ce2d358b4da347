/** A strip that asks the user to confirm an install, and then shows its progress. */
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
    show(text, start, button("Cancel", "Do not install it", () => show()));
    start.focus();
  };

  // These are created once, so that progress updates do not replace Stop during a click.
  const line = h("span", { class: "rl-gap rl-clipped", role: "status" });
  const progress = h("progress", { "aria-label": "progress of the install" });
  const stop = button("Stop", "Stop, and remove the partial install", () => ask(model, "stop_install"));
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

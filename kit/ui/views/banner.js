function render({ model, el }) {
  mount(el, "banner");
  el.role = "alert";
  watch(model, "problem", ({ message, trace }) => {
    el.hidden = !message;
    el.replaceChildren(
      h(
        "div",
        { class: "rl-gap" },
        h("pre", {}, `⚠ ${message}`),
        trace && h("details", {}, h("summary", {}, "Traceback"), h("pre", {}, trace)),
      ),
      button("×", "Dismiss", () => store(model, "problem", {}), { "aria-label": "dismiss" }),
    );
  });
}

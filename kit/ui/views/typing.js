const TYPING_MS = 400;
const UNDO_KEYS = /^(Control|Meta|Shift|y|z)$/i;

/**
 * Makes text fields that send their text when typing pauses. Text is also sent at once when its
 * field loses the focus or the page is left, so the kernel has it before anything else happens.
 */
function typedFields(model) {
  const flushes = [];
  const flush = () => flushes.forEach((flushOne) => flushOne());
  window.addEventListener("beforeunload", flush);

  /** `read` picks the field's text out of the trait. */
  const add = (element, trait, send, read = (text) => text) => {
    let timer = null;
    let known = null;
    // The kernel repeats what it is sent. That echo may be late, so it must not overwrite typing.
    const echoes = [];
    const flushOne = () => {
      if (timer === null) return;
      clearTimeout(timer);
      timer = null;
      if (element.value !== (echoes.at(-1) ?? known)) echoes.push(element.value);
      send(element.value);
    };
    element.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(flushOne, TYPING_MS);
    });
    element.addEventListener("blur", flushOne);
    // JupyterLab cancels an undo or redo if it sees any of its keys go down, even the modifier.
    element.addEventListener("keydown", (event) => UNDO_KEYS.test(event.key) && event.stopPropagation());
    watch(model, trait, (value) => {
      const text = read(value) ?? "";
      if (text === known) return;
      known = text;
      const isEcho = echoes.splice(0, echoes.indexOf(text) + 1).length > 0;
      if (!isEcho && timer === null) element.value = text;
    });
    flushes.push(flushOne);
    return element;
  };
  const close = () => {
    flush();
    window.removeEventListener("beforeunload", flush);
  };
  return { add, flush, close };
}

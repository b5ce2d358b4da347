const INDENT = "  ";

/** Handles the editing keys. `execCommand` is the only way to change text that can be undone. */
function editingKeys(area, run) {
  const replace = (start, end, text) => {
    area.setSelectionRange(start, end);
    document.execCommand(text ? "insertText" : "delete", false, text);
  };
  const changeLines = (change) => {
    const { value, selectionStart, selectionEnd } = area;
    const start = lineStart(value, selectionStart);
    const end = lineEnd(value, Math.max(selectionStart, selectionEnd - 1));
    const changed = change(value.slice(start, end));
    if (changed === value.slice(start, end)) return;
    replace(start, end, changed);
    const caret = Math.max(start, selectionStart + changed.length - (end - start));
    area.setSelectionRange(...(selectionStart < selectionEnd ? [start, start + changed.length] : [caret, caret]));
  };
  const comment = (lines) => (/^[ \t]*(?!\/\/)\S/m.test(lines) ? lines.replace(/^[ \t]*(?=\S)/gm, "$&// ") : lines.replace(/^([ \t]*)\/\/ ?/gm, "$1"));
  const commands = {
    Enter: run,
    "]": () => changeLines((lines) => lines.replace(/^/gm, INDENT)),
    "[": () => changeLines((lines) => lines.replace(/^( {1,2}|\t)/gm, "")),
    "/": () => changeLines(comment),
  };
  return (event) => {
    // AltGr, which types brackets on many keyboards, can arrive as Ctrl and Alt.
    const isCommand = (event.ctrlKey || event.metaKey) && !event.altKey;
    if (isCommand && event.key === "s") return; // The notebook saves itself.
    event.stopPropagation();
    if (event.isComposing || area.readOnly) return;
    const { value, selectionStart: start, selectionEnd: end } = area;
    const before = value.slice(lineStart(value, start), start);
    if (isCommand && commands[event.key]) commands[event.key]();
    else if (event.key === "Enter") replace(start, end, `\n${before.match(/^[ \t]*/)[0]}${/[({]\s*$/.test(before) ? INDENT : ""}`);
    else if (!isCommand && event.key === "}" && /^ {2,}$/.test(before)) replace(start - INDENT.length, end, "}");
    else return;
    event.preventDefault();
  };
}

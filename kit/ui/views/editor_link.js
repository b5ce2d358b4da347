const COPIES = "relay-lab-edit:";

/** Keeps the kernel's copy of the text and the caret up to date, one message at a time. */
function textLink(model, area, replaced) {
  let open = {};
  let [serial, textSerial, sentCaret] = [0, 0, -1];
  let unsent = null;
  const typed = () => area.value.toWellFormed();
  const isAhead = () => unsent === "edit" || textSerial > model.get("answered");

  function flush() {
    if (!unsent) return;
    serial = Math.max(serial, model.get("answered")) + 1;
    sentCaret = area.selectionStart;
    if (unsent === "edit") textSerial = serial;
    ask(model, unsent, { document: open.id, caret: sentCaret, serial, ...(unsent === "edit" && { text: typed() }) });
    unsent = null;
  }
  // While the kernel is busy, newer text replaces the text that is waiting here.
  const offer = () => serial <= model.get("answered") && flush();

  function adopt() {
    const latest = model.get("document");
    if (isAhead() || !latest.id) return;
    const isOther = latest.id !== open.id;
    open = latest;
    if (!isOther && latest.text === typed()) return;
    area.value = latest.text;
    area.setSelectionRange(0, 0);
    [unsent, sentCaret] = [null, 0];
    replaced(isOther);
  }

  // The browser keeps a copy of each edit, which outlives the kernel and the explorer's cell.
  const storage = (use) => {
    try {
      return use(sessionStorage);
    } catch {
      return []; // The storage is full or forbidden. The kernel still has the text.
    }
  };
  const stored = () => storage((all) => Object.keys(all).filter((key) => key.startsWith(COPIES)).map((key) => [key, JSON.parse(all[key])]));
  const copies = stored().map(([, copy]) => copy);
  if (copies.length && model.get("editable")) ask(model, "recover", { copies: copies.sort((a, b) => a.time - b.time) });
  let hidden = "";

  return {
    flush,
    isInStep: () => !isAhead() && open.id === model.get("document").id,
    edited() {
      if (open.id === model.get("document").id) hidden = model.get("backup");
      storage((all) => all.setItem(COPIES + open.id, JSON.stringify({ origin: open.origin, text: typed(), hidden, time: Date.now() })));
      unsent = "edit";
      offer();
    },
    /** Later explorers still list the copies in their menus, but do not announce them. */
    dismissCopies: () => storage((all) => stored().forEach(([key, copy]) => all.setItem(key, JSON.stringify({ ...copy, dismissed: true })))),
    moved(again = false) {
      if (area.selectionStart === sentCaret && !again) return;
      unsent ??= "move_caret";
      offer();
    },
    answered() {
      adopt();
      offer();
    },
  };
}

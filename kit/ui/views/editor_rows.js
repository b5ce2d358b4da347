// Where each line of the editor's text is, once the long ones have wrapped.

const LINE_HEIGHT = 18;
const PADDING = 8;
/** A browser is too slow at wrapping a text of more characters than this. */
const LONGEST_WRAPPED = 100_000;

/** `ruler` is an unseen layer that wraps text as `area` does. */
function lineRows(area, ruler) {
  let heights = new Map();
  let measured = {};
  let tops = [];

  /** Only the lines that are new at this width are laid out. */
  function measure(lines) {
    const fresh = [...new Set(lines)].filter((line) => !heights.has(line));
    ruler.replaceChildren(...fresh.map((line) => h("div", {}, line || " ")));
    fresh.forEach((line, index) => heights.set(line, ruler.children[index].offsetHeight));
    ruler.replaceChildren();
    heights = new Map(lines.map((line) => [line, heights.get(line)]));
  }

  return {
    /** Returns the distance from the first line to this one. Lines count from 0. */
    top: (line) => tops[line] ?? line * LINE_HEIGHT,
    height: (line) => (line + 1 < tops.length ? tops[line + 1] - tops[line] : LINE_HEIGHT),
    lineAt: (y) => (tops.length ? Math.max(tops.findLastIndex((top) => top <= y), 0) : Math.floor(y / LINE_HEIGHT)),
    /** Returns whether any line has moved. */
    update(text) {
      const width = area.clientWidth;
      if (!width || (text === measured.text && width === measured.width)) return false;
      if (width !== measured.width) heights.clear();
      measured = { text, width };
      const [before, wrap] = [tops.join(), text.length > LONGEST_WRAPPED ? "off" : "soft"];
      if (area.wrap !== wrap) area.wrap = wrap;
      area.parentNode.style.setProperty("--room", `${width}px`);
      tops = [];
      if (wrap === "soft") {
        const lines = text.split("\n");
        measure(lines);
        tops = [0];
        for (const line of lines) tops.push(tops.at(-1) + heights.get(line));
      }
      return tops.join() !== before;
    },
  };
}

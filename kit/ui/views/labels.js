// A graph's labels at each zoom. A label is painted at `LEGIBLE` pixels or more, or not at all.

const LEGIBLE = 11.05;
const TITLE_SIZE = 12;
const CHARACTER_WIDTH = 0.6; // As a fraction of the font's size, which `draw/captions.py` assumes too.
const LABEL_HEIGHT = 1.2;
const FEWEST_COLUMNS = 4;
const WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}\uff01-\uff60]/gu;

const columnsOf = (text) => [...text].length + (text.match(WIDE)?.length ?? 0);
const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

function clipped(text, columns) {
  if (columnsOf(text) <= columns) return text;
  const characters = [...text].slice(0, columns);
  while (characters.length && columnsOf(characters.join("")) >= columns) characters.pop();
  return `${characters.join("")}…`;
}

/** Returns the most that fits of a title: all of it, its main word, or the start of that. */
function abridged(title, columns) {
  const word = title.replace(/^.* = |^\+ | · \d+ nodes?$/g, "").replace(/^(call|def) /, "");
  const whole = [title, word].find((text) => columnsOf(text) <= columns);
  return whole ?? (columns < FEWEST_COLUMNS ? "" : clipped(word, columns));
}

function paint(element, text, size, x, y) {
  element.style.display = text ? "" : "none";
  element.textContent = text;
  const values = { x, y, "font-size": size, textLength: columnsOf(text) * size * CHARACTER_WIDTH };
  for (const [name, value] of Object.entries(values)) element.setAttribute(name, value);
}

/** `shapes` maps each key to a shape's element and rectangle. */
function graphLabels(picture, shapes) {
  const read = (element, shape) => ({ element, shape, text: element.textContent, y: +element.getAttribute("y") });
  const headings = [...picture.querySelectorAll(".heading")].map((text) => read(text, shapes.get(text.dataset.of)));
  const titles = [...picture.querySelectorAll(".title")].map((text) => read(text, shapes.get(text.parentNode.dataset.key)));
  let isReduced = false;

  /** Writes a label about the centre of its shape. */
  function centred(element, text, size, { x, width }, y) {
    paint(element, text, size, x + (width - columnsOf(text) * size * CHARACTER_WIDTH) / 2, y);
  }

  /** A heading slides along its box to stay in view, and gives way to those of outer boxes. */
  function placeHeadings(size, left) {
    const taken = [];
    for (const { element, shape, text } of headings) {
      const shown = abridged(text, Math.floor((shape.width - 8) / (size * CHARACTER_WIDTH)));
      const [width, height] = [columnsOf(shown) * size * CHARACTER_WIDTH, size * LABEL_HEIGHT];
      const x = Math.min(Math.max(shape.x, left) + 6, shape.x + shape.width - width - 2);
      const rect = { x, y: shape.y + 2, width, height };
      const fits = shown && height + 4 <= shape.height && !taken.some((other) => overlap(rect, other));
      if (fits) taken.push(rect);
      paint(element, fits ? shown : "", size, x, rect.y + size);
    }
    return taken;
  }

  return {
    /** Below full size the small print goes, and each title grows into the room that it leaves. */
    adapt(scale, left) {
      const size = Math.max(TITLE_SIZE, LEGIBLE / scale);
      const taken = placeHeadings(size, left);
      if (scale >= 1 && !isReduced) return;
      isReduced = picture.classList.toggle("rl-reduced", scale < 1);
      for (const { element, shape, text, y } of titles) {
        const fits = size * LABEL_HEIGHT <= shape.height;
        const shown = fits ? abridged(text, Math.floor((shape.width - 3) / (size * CHARACTER_WIDTH))) : "";
        const [width, height] = [columnsOf(shown) * size * CHARACTER_WIDTH, size * LABEL_HEIGHT];
        const rect = { x: shape.x + (shape.width - width) / 2, y: shape.y + (shape.height - height) / 2, width, height };
        const isFree = !taken.some((other) => overlap(rect, other));
        centred(element, isFree ? shown : "", size, shape, isReduced ? rect.y + 0.95 * size : y);
      }
    },
    /** Replaces the type under each key's title by a note. */
    annotate(notes) {
      for (const [key, note] of Object.entries(notes)) {
        const element = shapes.get(key)?.element.querySelector(".type");
        if (!element) continue;
        const [shape, size] = [shapes.get(key), +element.getAttribute("font-size")];
        const text = clipped(note, Math.floor((shape.width - 4) / (size * CHARACTER_WIDTH)));
        centred(element, text, size, shape, element.getAttribute("y"));
      }
    },
  };
}

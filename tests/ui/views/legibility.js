// Checks of a graph as the browser paints it. They measure the page, and trust none of its data.
(() => {
  const SMALLEST = 11;
  const SLACK = 0.6;
  const FEWEST_NODES = 8;

  const rectOf = (element) => element.getBoundingClientRect();
  const meet = (a, b, by = SLACK) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > by && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > by;
  const inside = (a, b) => a.left >= b.left - SLACK && a.right <= b.right + SLACK && a.top >= b.top - SLACK && a.bottom <= b.bottom + SLACK;
  const outline = (group) => group.querySelector(":scope > :not(text)");
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

  function isPainted(text) {
    const { display, visibility, opacity, fill } = getComputedStyle(text);
    return text.textContent.trim() && display !== "none" && visibility === "visible" && opacity > 0 && fill !== "none" && rectOf(text).width > 0;
  }

  /** Returns what is wrong with the labels that are painted within `area`. */
  function labelFaults(svg, area) {
    const faults = [];
    const groups = new Map([...svg.querySelectorAll(".node, .cluster")].map((group) => [group.dataset.key, group]));
    const nodes = [...svg.querySelectorAll(".node")].map(outline).filter(Boolean).map(rectOf);
    const labels = [...svg.querySelectorAll("text")].filter((text) => isPainted(text) && meet(rectOf(text), area));
    const rects = labels.map(rectOf);
    labels.forEach((text, index) => {
      const [rect, name, { a, b }] = [rects[index], JSON.stringify(text.textContent), text.getScreenCTM()];
      const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
      if (size < SMALLEST) faults.push(`${name} is ${size.toFixed(1)} px`);
      if (text.hasAttribute("textLength") && rect.width < 0.55 * size * [...text.textContent].length) faults.push(`${name} is squeezed`);
      const owner = text.closest(".node, .cluster") ?? groups.get(text.dataset.of);
      if (!owner && nodes.some((node) => meet(rect, node))) faults.push(`${name} is on a node`);
      if (owner && outline(owner) && !inside(rect, rectOf(outline(owner)))) faults.push(`${name} is outside its shape`);
      // A line's rectangle includes blank space above and below its letters.
      const other = rects.findIndex((next, at) => at > index && meet(rect, next, 0.15 * size));
      if (other >= 0) faults.push(`${name} collides with ${JSON.stringify(labels[other].textContent)}`);
    });
    return faults;
  }

  /** Returns what is wrong with a picture as it opens: it must be in full detail, and on `main`. */
  function openingFaults(canvas) {
    const [svg, area] = [canvas.querySelector("svg"), rectOf(canvas)];
    const faults = labelFaults(svg, area);
    const hidden = [...svg.querySelectorAll("text")].filter((text) => !isPainted(text));
    if (hidden.length) faults.push(`${hidden.length} labels are hidden`);
    const nodes = [...svg.querySelectorAll(".node:not(.kind-junction, .kind-mention)")];
    if (nodes.some((node) => !node.querySelector("text"))) faults.push("a node has no label");
    const inView = nodes.filter((node) => inside(rectOf(node), area));
    const real = inView.filter((node) => !node.matches(".folded")).length;
    const size = Number(canvas.closest(".rl-viewer").querySelector(".rl-summary").textContent.match(/(\d+) nodes?/)?.[1] ?? 2);
    if (real < Math.min(FEWEST_NODES, size / 4)) faults.push(`only ${real} of ${size} nodes are in view`);
    const main = [...svg.querySelectorAll("text")].find((text) => /^def @?main$/.test(text.textContent));
    if (!canvas.querySelector(".wrong") && !(main && inside(rectOf(main), area))) faults.push("main's title is not in view");
    if (inView.length < nodes.length && !canvas.querySelector(".rl-map")?.offsetWidth) faults.push("there is no overview map");
    return faults;
  }

  /** Zooms out step by step, and then fits the whole graph. */
  function zoomingFaults(canvas) {
    const [svg, area] = [canvas.querySelector("svg"), rectOf(canvas)];
    const faults = [..."------0"].flatMap((key) => {
      canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
      return labelFaults(svg, area).map((fault) => `zoomed out, ${fault}`);
    });
    if (![...svg.querySelectorAll(".node")].every((node) => inside(rectOf(node), area))) faults.push("Fit leaves nodes out");
    if (![...svg.querySelectorAll("text")].some(isPainted)) faults.push("Fit shows no label");
    return faults;
  }

  /** Gives a control a value, and waits for the picture that follows. */
  async function set(control, value) {
    if (control.value === String(value)) return;
    const canvas = control.closest(".rl-explorer").querySelector(".rl-canvas");
    await new Promise((done, fail) => {
      const old = canvas.querySelector("svg");
      const timer = setTimeout(() => fail(new Error(`No picture followed ${control.ariaLabel} = ${value}.`)), 60000);
      const observer = new MutationObserver(() => {
        if (canvas.querySelector("svg") === old) return;
        observer.disconnect();
        clearTimeout(timer);
        done();
      });
      observer.observe(canvas, { childList: true, subtree: true });
      control.value = value;
      control.dispatchEvent(new Event(control.matches("select") ? "change" : "input", { bubbles: true }));
    });
    await frame();
  }

  /** Moves a control through the values, and returns the faults of each picture. */
  async function sweep(control, values, zooms) {
    const canvas = control.closest(".rl-explorer").querySelector(".rl-canvas");
    const faults = [];
    for (const value of values) {
      await set(control, value);
      const found = [...openingFaults(canvas), ...(zooms ? zoomingFaults(canvas) : [])];
      faults.push(...found.map((fault) => `${value}: ${fault}`));
    }
    return faults;
  }

  window.legibility = { labelFaults, openingFaults, zoomingFaults, set, sweep };
})();

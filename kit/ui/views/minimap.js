// A small map of a whole graph, with a frame around the part that is in view.

const LARGEST_MAP = { width: 170, height: 110 };
const SHORTEST_MAP_SIDE = 26;
/** The margin that `graph.css` leaves around the map, with its border. */
const MAP_MARGIN = 8;
/** The top left corner is left to the first function's heading. */
const MAP_CORNERS = ["bottom right", "bottom left", "top right"];

/** `onpoint` receives the place in the graph where the map is clicked or dragged. */
function overviewMap(onpoint) {
  const frame = h("div", { class: "rl-in-view" });
  const element = h("div", { class: "rl-map", title: "The whole graph. Click or drag to move about it", hidden: true });
  let drawn = null;

  function lay(part, { x, y, width, height }) {
    const [across, down] = [100 / drawn.width, 100 / drawn.height];
    part.style.cssText = `left:${x * across}%;top:${y * down}%;width:${width * across}%;height:${height * down}%`;
    return part;
  }

  function point({ clientX, clientY }) {
    const { left, top, width, height } = element.getBoundingClientRect();
    onpoint((drawn.width * (clientX - left)) / width, (drawn.height * (clientY - top)) / height);
  }
  element.addEventListener("pointerdown", (event) => {
    event.stopPropagation();
    element.setPointerCapture(event.pointerId);
    point(event);
  });
  element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && point(event));

  return {
    element,
    /** `seen` is the rectangle of `graph` that is in view, at the given scale. */
    update(graph, seen, scale) {
      const slack = 5 / scale; // The picture's margin may be cut off.
      const [right, bottom] = [seen.x + seen.width + slack, seen.y + seen.height + slack];
      element.hidden = !graph || (seen.x <= slack && seen.y <= slack && right >= graph.width && bottom >= graph.height);
      if (element.hidden) return;
      if (graph !== drawn) {
        drawn = graph;
        const blot = (shape) => lay(h("i", { class: shape.element.classList[1], "data-role": shape.element.classList[0] }), shape);
        element.replaceChildren(...[...graph.shapes.values()].map(blot), frame);
      }
      const widest = Math.min(LARGEST_MAP.width, (seen.width * scale) / 4);
      const shrink = Math.min(widest / graph.width, LARGEST_MAP.height / graph.height);
      for (const side of ["width", "height"]) element.style[side] = `${Math.max(graph[side] * shrink, SHORTEST_MAP_SIDE)}px`;
      lay(frame, seen);
    },
    /** Moves to the corner that covers the fewest nodes, and above all not the shape `kept`. */
    giveWay(seen, scale, kept) {
      if (element.hidden) return;
      const [width, height] = ["width", "height"].map((side) => (parseFloat(element.style[side]) + MAP_MARGIN) / scale);
      const nodes = [...drawn.shapes.values()].filter((shape) => !shape.isBox);
      const cost = (corner) => {
        const x = seen.x + (corner.endsWith("right") ? seen.width - width : 0);
        const y = seen.y + (corner.startsWith("bottom") ? seen.height - height : 0);
        const covered = nodes.filter((node) => overlap(node, { x, y, width, height }));
        return covered.includes(kept) ? Infinity : covered.length;
      };
      const stays = element.dataset.corner ?? MAP_CORNERS[0];
      element.dataset.corner = MAP_CORNERS.reduce((best, corner) => (cost(corner) < cost(best) ? corner : best), stays);
    },
  };
}

// Which part of a graph is in view. A point (x, y) of the graph is at `scale * (x - left, y - top)`.

const LARGEST_ZOOM = 5;
const REVEAL_MARGIN = 24;
/** How far past its edge a graph can be dragged, as a share of the canvas. */
const OVERSHOOT = 0.5;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const middle = ({ x, y, width, height }) => [x + width / 2, y + height / 2];

/** Each function returns a view, `{x, y, scale}`, of a `graph` in a canvas of the size `room`. */
const camera = {
  seen: ({ x, y, scale }, room) => ({ x, y, width: room.width / scale, height: room.height / scale }),

  holds(view, room, shape) {
    const { x, y, width, height } = camera.seen(view, room);
    return shape.x >= x && shape.y >= y && shape.x + shape.width <= x + width && shape.y + shape.height <= y + height;
  },

  wholeScale: (graph, room) => Math.min(room.width / graph.width, room.height / graph.height),

  centred: ([x, y], scale, room) => ({ x: x - room.width / scale / 2, y: y - room.height / scale / 2, scale }),

  whole(graph, room, largest) {
    return camera.centred([graph.width / 2, graph.height / 2], Math.min(camera.wholeScale(graph, room), largest), room);
  },

  /** The whole graph if it can be read, and otherwise the fullest view of the first function's top. */
  opening(graph, room, [least, largest]) {
    if (camera.wholeScale(graph, room) >= least) return camera.whole(graph, room, largest);
    const shapes = [...graph.shapes.values()];
    const nodes = shapes.filter((shape) => !shape.isBox && overlap(shape, shapes[0]));
    const spare = Math.max(shapes[0].x + shapes[0].width - room.width / least, 0);
    const views = [0, 1, 2, 3, 4, 5, 6].map((step) => ({ x: (spare * step) / 6, y: 0, scale: least }));
    const counts = views.map((view) => nodes.filter((node) => camera.holds(view, room, node)).length);
    return camera.within(views[counts.findIndex((count) => count >= 0.85 * Math.max(...counts))], graph, room, 0);
  },

  /** Keeps the graph in sight. With no `overshoot`, a graph smaller than the canvas is centred. */
  within(view, graph, room, overshoot = OVERSHOOT) {
    const seen = camera.seen(view, room);
    const limit = (start, side) => {
      const [spare, slack] = [graph[side] - seen[side], overshoot * seen[side]];
      return clamp(start, Math.min(0, spare / 2) - slack, Math.max(spare, spare / 2) + slack);
    };
    return { x: limit(view.x, "width"), y: limit(view.y, "height"), scale: view.scale };
  },

  zoomed(view, graph, room, factor, [x, y]) {
    const smallest = Math.min(camera.wholeScale(graph, room), 0.5, view.scale);
    const scale = clamp(view.scale * factor, smallest, LARGEST_ZOOM);
    const shift = 1 / view.scale - 1 / scale;
    return { x: view.x + x * shift, y: view.y + y * shift, scale };
  },

  /** Pans as little as brings the shape into view, or its top left corner if it is too large. */
  revealing(view, graph, room, shape) {
    const [seen, margin] = [camera.seen(view, room), REVEAL_MARGIN / view.scale];
    const reach = (axis, side) => {
      if (shape[axis] >= seen[axis] && shape[axis] + shape[side] <= seen[axis] + seen[side]) return seen[axis];
      const after = Math.min(shape[axis] + shape[side] + margin, graph[side]) - seen[side];
      return Math.min(Math.max(seen[axis], after), Math.max(shape[axis] - margin, 0));
    };
    return { x: reach("x", "width"), y: reach("y", "height"), scale: view.scale };
  },
};

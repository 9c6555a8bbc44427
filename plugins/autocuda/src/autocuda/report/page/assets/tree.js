// The tree of versions: the branch as one straight line, and the side lines below it.

const tree = {
  area: $("tree"), drawing: $("tree-plot"), tip: $("tree-tip"), points: [], current: null,
  tipBelow: true, // or it would cover the point's way back to the branch
};

function lineTo({ parent, fork, x, y }) {
  const start = `M${parent.x},${parent.y}`;
  if (fork === undefined) return `${start}L${x},${y}`;
  const radius = Math.min(tree.frame.bend, 8);
  return `${start}H${fork}V${y - radius}q0,${radius} ${radius},${radius}H${x}`;
}

function mergeInto({ merged, x, y }) {
  const bow = merged.y === y ? 20 : 0; // or it would hide behind the line
  return `M${merged.x},${merged.y}Q${bow ? (merged.x + x) / 2 : x},${merged.y + bow} ${x},${y}`;
}

function drawLines({ nodes, top, end, crowded }) {
  const faint = crowded ? "crowded" : "";
  return [
    svg("path", { class: `side ${faint}`, d: nodes.filter((node) => node.lane).map(lineTo).join("") }),
    svg("path", { class: `merge ${faint}`, d: nodes.filter((node) => node.merged).map(mergeInto).join("") }),
    svg("path", { class: "best", d: `M${nodes[0].x},${top}H${end}` }),
  ];
}

// One path for each status, as in the chart.
function drawNodes(nodes, kind, size) {
  return statusesOf(nodes.map((node) => node.trial)).reverse().map((status) => {
    const own = nodes.filter((node) => node.trial.status === status);
    const d = own.map((node) => shapeOf(status)(node.x, node.y, size)).join("");
    return svg("path", { class: kind, "data-status": status, d });
  });
}

// The latest win where there is no room for all.
function drawTotals({ nodes, width }) {
  const totals = new Map(chart.steps.filter((step) => !step.measured).map((step) => [step.trial, step.speedup]));
  let taken = Infinity;
  return nodes.filter((node) => !node.lane).reverse().flatMap(({ trial, x }) => {
    if (taken - x < 56 || !trial.trial) return [];
    taken = Math.min(x, width - 28);
    return svg("text", { class: "figure", x: taken, y: 9, "text-anchor": "middle" }, totals.get(trial.trial));
  });
}

function drawTreeLegend({ nodes, unfolded }) {
  const stroke = (text, kind) => legendEntry(text, svg("path", { class: kind, d: "M0,7h18" }));
  const attempts = nodes.reduce((sum, node) => sum + node.attempts.length, 0);
  $("tree-legend").replaceChildren();
  fill($("tree-legend"), {}, [
    stroke("the branch", "best"),
    nodes.some((node) => node.lane) && stroke("side line", "side"),
    nodes.some((node) => node.merged) && stroke("merge", "merge"),
    statusesOf(tree.points.map((point) => point.trial)).filter((status) => status !== "baseline").map(legendMark),
    attempts > 0 && html("span", {}, unfolded
      ? "A small mark is an attempt that led nowhere, beside the version that it was made on."
      : `Attempts that led nowhere are folded away: ${digits(attempts)}.`),
  ]);
}

function drawTree() {
  const frame = (tree.frame = layOutTree(tree.area.clientWidth));
  const { nodes, unfolded, crowded, width, height } = frame;
  tree.points = unfolded ? nodes.flatMap((node) => [node, ...node.attempts]) : nodes;
  tree.ring = svg("circle", { class: "ring", r: 8 });
  tree.trail = svg("g");
  fill(tree.drawing, { width, height }, []).replaceChildren(
    ...drawLines(frame),
    tree.trail,
    ...drawNodes(unfolded ? nodes.flatMap((node) => node.attempts) : [], "mark", 2.2),
    ...drawNodes(nodes.filter((node) => node.lane), crowded ? "mark" : "mark kept", crowded ? 2.2 : 4.5),
    ...drawNodes(nodes.filter((node) => !node.lane), "mark kept", crowded ? 3.5 : 5),
    ...drawTotals(frame),
    tree.ring,
  );
  $("tree-box").scrollLeft = view.treeLeft ?? width;
  drawTreeLegend(frame);
  pointAt(tree, null);
  $("tree-attempts").setAttribute("aria-pressed", unfolded);
  $("tree-versions").setAttribute("aria-pressed", !unfolded);
}

// Brings the point into sight, and picks out its way back to the branch.
tree.onPoint = (point) => {
  tree.trail.replaceChildren();
  if (!point) return;
  const box = $("tree-box");
  box.scrollLeft = Math.min(Math.max(box.scrollLeft, point.x + 10 - box.clientWidth), point.x - 10);
  let d = "";
  for (let node = point; !node.trial.commit; node = node.parent) d += lineTo(node);
  fill(tree.trail, {}, [
    svg("path", { class: "trail", d }),
    point.merged && svg("path", { class: "trail merge", d: mergeInto(point) }),
  ]);
};

function wireTree() {
  const { area } = tree;
  const box = $("tree-box");
  const follow = (event) => {
    const spot = spotIn(tree, event);
    const inSight = tree.points.filter(({ x }) => x > box.scrollLeft && x < box.scrollLeft + box.clientWidth);
    const point = event.target === box ? null : nearest({ points: inSight }, spot); // not on the scroll bar
    if (point !== tree.current) pointAt(tree, point);
  };
  area.onpointermove = follow;
  area.onclick = (event) => {
    follow(event);
    area.focus({ preventScroll: true });
    openPointed(tree);
  };
  area.onpointerleave = area.onpointercancel = area.onblur = () => pointAt(tree, null);
  wireKeys(tree);
  box.onscroll = () => {
    view.treeLeft = box.scrollLeft + box.clientWidth < box.scrollWidth - 1 ? box.scrollLeft : null;
  };
  for (const [id, attempts] of [["tree-versions", false], ["tree-attempts", true]]) {
    $(id).onclick = () => {
      Object.assign(view, { attempts, treeLeft: null });
      drawTree();
    };
  }
  new ResizeObserver(() => area.clientWidth !== tree.frame.room && drawTree()).observe(area);
}

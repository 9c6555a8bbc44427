// Pointing at a plot, which is the chart or the tree, with a mouse, a finger or the keys.

function describe({ trial, step }) {
  const total = (each) => `${each.speedup} over the baseline (${each.interval})`;
  if (step) return [html("b", {}, "Measured by finish"), html("p", {}, total(step))];
  const kept = chart.steps.find((each) => each.trial === trial.trial && !each.measured);
  return [
    html("p", {}, html("b", {}, `Trial ${trial.trial} `), badge(trial.status)),
    html("p", {}, trial.idea),
    html("p", { class: "quiet" }, trial.reason),
    html("p", { class: "quiet" }, originOf(trial)),
    html("p", { class: "quiet" }, trial.trial > 0 && kept && `Now ${total(kept)}`),
  ];
}

function pointAt(plot, point) {
  const { area, tip, ring } = plot;
  plot.current = point;
  ring.setAttribute("visibility", point ? "visible" : "hidden");
  area.classList.toggle("pointing", Boolean(point?.trial));
  tip.hidden = !point;
  plot.onPoint?.(point);
  if (!point) return;
  fill(ring, { cx: point.x, cy: point.y }, []);
  tip.replaceChildren(...describe(point));
  const x = point.x + plot.drawing.getBoundingClientRect().left - area.getBoundingClientRect().left;
  const furthest = area.clientWidth - tip.offsetWidth - 1;
  tip.style.left = `${Math.max(0, Math.min(x - tip.offsetWidth / 2, furthest))}px`;
  const above = !plot.tipBelow && point.y > tip.offsetHeight + 16;
  tip.style.top = `${point.y + (above ? -tip.offsetHeight - 16 : 16)}px`;
}

function spotIn({ drawing }, event) {
  const box = drawing.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

function nearest({ points }, { x, y }) {
  let [best, least] = [null, 28];
  for (const point of points) {
    // In a crowd, the kept trial is the one that the reader is after.
    const distance = Math.hypot(point.x - x, point.y - y) - (point.trial?.commit ? 4 : 0);
    if (distance < least) [best, least] = [point, distance];
  }
  return best;
}

function openPointed({ current }) {
  if (!current?.trial) return;
  view.forwards = true;
  openTrial(current.trial.trial);
}

function wireKeys(plot) {
  plot.area.onkeydown = (event) => {
    const { points, current } = plot;
    const at = points.indexOf(current);
    const isStep = (point) => point.step || point.trial.commit;
    const moves = {
      ArrowRight: () => points[at + 1],
      ArrowLeft: () => points[at < 0 ? points.length - 1 : at - 1],
      ArrowUp: () => points.slice(at + 1).find(isStep),
      ArrowDown: () => points.slice(0, Math.max(at, 0)).findLast(isStep),
      Home: () => points[0],
      End: () => points.at(-1),
    };
    if (event.key === "Enter") openPointed(plot);
    else if (moves[event.key] && !event.altKey) pointAt(plot, moves[event.key]() ?? current);
    else return;
    event.preventDefault();
  };
}

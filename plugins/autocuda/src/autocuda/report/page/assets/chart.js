// The best so far with its band, and every trial. One path a status keeps thousands of marks quick.

const LANE = 18;
const CROWD = 250; // more marks than this are drawn small, and without their intervals
const SHAPES = {
  dot: (x, y, r) => `M${x - r},${y}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`,
  speck: (x, y, r) => SHAPES.dot(x, y, 0.8 * r),
  square: (x, y, r) => `M${x - r},${y - r}h${2 * r}v${2 * r}h${-2 * r}z`,
  down: (x, y, r) => `M${x - 1.2 * r},${y - r}h${2.4 * r}l${-1.2 * r},${2.2 * r}z`,
  up: (x, y, r) => `M${x - 1.2 * r},${y + r}h${2.4 * r}l${-1.2 * r},${-2.2 * r}z`,
  diamond: (x, y, r) => `M${x},${y - r}l${r},${r}l${-r},${r}l${-r},${-r}z`,
  cross: (x, y, r) => `M${x - r},${y - r}l${2 * r},${2 * r}m0,${-2 * r}l${-2 * r},${2 * r}`,
  tick: (x, y) => `M${x},${y - 5}v10`,
};
const SHAPE_OF = { simplified: "square", advanced: "up", regressed: "down", unchanged: "speck" };
const shapeOf = (status) => SHAPES[SHAPE_OF[status] ?? "dot"];

const chart = { area: $("chart"), drawing: $("plot"), tip: $("tip"), steps: [], points: [], current: null };

function evenTicks(low, high, most, sizes) {
  const least = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(least));
  const size = [...sizes, ...[1, 2, 5, 10].map((n) => n * power)].find((each) => each >= least);
  const ticks = [];
  for (let n = Math.ceil(low / size); n * size <= high; n++) ticks.push(n * size);
  return ticks;
}

function ratioTicks(low, high) {
  if (high / low < 4) return evenTicks(low, high, 7, []);
  const factors = high / low < 15 ? [1, 1.5, 2, 3, 5, 7] : high / low < 500 ? [1, 2, 5] : [1];
  const stride = Math.ceil(Math.log10(high / low) / 8);
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += stride) {
    ticks.push(...factors.map((factor) => factor * 10 ** power));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

function elapsed(seconds) {
  const parts = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].map(([size, unit]) => {
    const whole = Math.floor(seconds / size);
    seconds -= whole * size;
    return whole && `${whole} ${unit}`;
  });
  return parts.filter(Boolean).slice(0, 2).join(" ") || "0";
}

// In logarithms. The line sets the range: one dreadful trial or wild interval must not flatten it.
function verticalRange(steps, measured) {
  const extent = (values) => values.reduce(
    ([low, high], value) => [Math.min(low, Math.log(value)), Math.max(high, Math.log(value))],
    [Infinity, -Infinity],
  );
  let [low, high] = extent(steps.map((step) => step.y[0]));
  const limit = about.limit ? Math.log(about.limit.at) : high;
  if (!view.zoom && limit - high < Math.max(high - low, Math.log(2))) high = Math.max(high, limit);
  const reach = Math.max((high - low) / 4, measured.length > CROWD ? 0.05 : 0.25);
  const [least, most] = extent([...steps, ...measured].flatMap((each) => each.y));
  low = Math.max(Math.min(low, least), low - reach);
  high = Math.min(Math.max(high, most), high + reach);
  const pad = Math.max((high - low) * 0.05, 0.005);
  return [low - pad, high + 2 * pad]; // with room for the figures
}

function layOut() {
  const { axis } = view;
  const width = $("chart").clientWidth;
  const narrow = width < 600;
  // By trial, `finish` sits just after the last trial before it.
  const place = (each) => each[axis] + (axis === "trial" && each.measured ? 0.5 : 0);
  const end = Math.max(place(trials.at(-1)), place(chart.steps.at(-1)), 1);
  const [from, to] = view.zoom ?? [0, end];
  const within = (each) => place(each) >= from && place(each) <= to;
  const shown = trials.filter(within);
  const earlier = chart.steps.findLast((step) => place(step) < from);
  const steps = [earlier, ...chart.steps.filter(within)].filter(Boolean);
  if (!steps.length) steps.push(chart.steps[0]);
  const lanes = statusesOf(shown.filter((trial) => !trial.y));
  const [low, high] = verticalRange(steps, shown.filter((trial) => trial.y));
  const left = lanes.length ? (narrow ? 74 : 106) : 54;
  const [right, top, bottom] = [width - 4, 8, narrow ? 230 : 310];
  const round = (value) => Math.round(value * 10) / 10;
  const [inner, span] = [left + 12, right - left - 24];
  return {
    width, narrow, from, to, shown, steps, lanes, low, high, left, right, top, bottom, place, within,
    foot: bottom + (lanes.length ? 8 + lanes.length * LANE : 0),
    x: (value) => round(inner + ((Math.max(value, from) - from) / (to - from)) * span),
    valueAt: (x) => Math.min(Math.max(from + ((x - inner) / span) * (to - from), from), to),
    y(value) {
      const share = (Math.log(value) - low) / (high - low);
      return round(bottom - Math.min(Math.max(share, 0), 1) * (bottom - top));
    },
    laneY: (status) => bottom + 8 + (lanes.indexOf(status) + 0.5) * LANE,
  };
}

function drawAxes({ narrow, from, to, lanes, low, high, left, right, top, bottom, foot, ...at }) {
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const parts = [];
  for (const tick of ratioTicks(Math.exp(low), Math.exp(high))) {
    parts.push(svg("path", { class: "grid", d: `M${left},${at.y(tick)}H${right}` }));
    parts.push(label(left - 8, at.y(tick), "end", `${Number(tick.toPrecision(4))}x`));
  }
  const times = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200];
  const sizes = view.axis === "at" ? [...times, ...[1, 2, 7, 30, 365].map((n) => n * 86400)] : [1];
  for (const tick of evenTicks(from, to, narrow ? 4 : 10, sizes)) {
    const text = view.axis === "at" ? elapsed(tick) : digits(tick);
    parts.push(svg("path", { class: "grid", d: `M${at.x(tick)},${foot}v5` }));
    parts.push(label(at.x(tick), foot + 15, at.x(tick) > right - 20 ? "end" : "middle", text));
  }
  parts.push(svg("path", { class: "grid", d: `M${left},${top}V${bottom}H${right}`, fill: "none" }));
  for (const status of lanes) {
    const y = at.laneY(status);
    const box = { x: left, y: y - LANE / 2 + 1, width: right - left, height: LANE - 2, rx: 3 };
    parts.push(svg("rect", { class: "lane", ...box }));
    parts.push(label(left - 8, y, "end", narrow ? status.replace("_error", "") : status));
  }
  const limit = about.limit && Math.log(about.limit.at);
  if (about.limit && limit > low && limit < high) {
    const y = at.y(about.limit.at);
    parts.push(svg("path", { class: "limit", d: `M${left},${y}H${right}` }));
    parts.push(label(left + 8, y + (y < top + 18 ? 11 : -10), "start", about.limit.name));
  }
  return parts;
}

function drawBest({ steps, right, place, x, y }) {
  const corners = (which) => steps.flatMap((step, i) => {
    const next = steps[i + 1] ? x(place(steps[i + 1])) : right;
    return [`${x(place(step))},${y(step.y[which])}`, `${next},${y(step.y[which])}`];
  });
  return [
    svg("path", { class: "band", d: `M${[...corners(2), ...corners(1).reverse()].join("L")}z` }),
    svg("path", { class: "best", d: `M${corners(0).join("L")}` }),
  ];
}

// The latest figures win where there is no room for all.
function drawFigures({ steps, right, within, place, x, y }) {
  const taken = [];
  return steps.filter((step) => within(step) && step.trial > 0).reverse().flatMap((step) => {
    const [across, up] = [Math.min(x(place(step)) - 8, right - 20), y(step.y[0]) - 12];
    if (taken.some((other) => Math.abs(other - across) < 64)) return [];
    taken.push(across);
    return svg("text", { class: "figure", x: across, y: up, "text-anchor": "middle" }, step.speedup);
  });
}

// In two layers, for the line to run between: the trials that were lost, and those that were kept.
function drawMarks(frame) {
  const { shown, place, x, y } = frame;
  const crowded = shown.length > (frame.narrow ? CROWD / 3 : CROWD);
  const points = shown.map((trial) => (
    { trial, x: x(place(trial)), y: trial.y ? y(trial.y[0]) : frame.laneY(trial.status) }
  ));
  const [under, over] = [[], []];
  for (const status of statusesOf(shown).reverse()) {
    const own = points.filter((point) => point.trial.status === status);
    const [timed, failed] = [own.filter((p) => p.trial.y), own.filter((p) => !p.trial.y)];
    const kept = own[0].trial.commit;
    const draw = (kind, some, shape) => some.length && (kept ? over : under).push(
      svg("path", { class: kind, "data-status": status, d: some.map(shape).join("") }),
    );
    const faint = crowded && !kept ? "crowded" : "";
    const size = kept ? (crowded ? 3.5 : 5) : crowded ? 2 : 4;
    const whisker = (p) => `M${p.x},${y(p.trial.y[1])}V${y(p.trial.y[2])}`;
    draw("whisker", crowded ? [] : timed, whisker);
    draw(`mark ${kept ? "kept" : faint}`, timed, (p) => shapeOf(status)(p.x, p.y, size));
    draw(`mark line ${faint}`, failed, (p) => SHAPES[crowded ? "tick" : "cross"](p.x, p.y, 3.5));
  }
  for (const step of frame.steps.filter((each) => each.measured && frame.within(each))) {
    const point = { step, x: x(place(step)), y: y(step.y[0]) };
    points.push(point);
    over.push(svg("path", { class: "finish", d: SHAPES.diamond(point.x, point.y, 6) }));
  }
  chart.points = points.sort((a, b) => a.x - b.x);
  return [under, over];
}

const legendEntry = (text, ...parts) => html("span", {}, svg("svg", {}, parts), text);
const legendMark = (status) => legendEntry(
  status, svg("path", { class: "mark", "data-status": status, d: shapeOf(status)(9, 7, 4) }),
);

function drawLegend({ shown, steps, low }) {
  const timed = shown.filter((trial) => trial.y);
  const hints = [
    "Log scale.",
    timed.some((trial) => Math.log(trial.y[0]) < low) && "The slowest lie on the lower edge.",
    shown.length > 20 && "Drag to zoom.",
  ];
  $("legend").replaceChildren();
  fill($("legend"), {}, [
    legendEntry(
      "best, with 95% interval",
      svg("path", { class: "band", d: "M0,2h18v10h-18z" }),
      svg("path", { class: "best", d: "M0,7h18" }),
    ),
    statusesOf(timed).filter((status) => status !== "baseline").map(legendMark),
    steps.some((step) => step.measured)
      && legendEntry("measured by finish", svg("path", { class: "finish", d: SHAPES.diamond(9, 7, 5) })),
    html("span", {}, hints.filter(Boolean).join(" ")),
  ]);
}

function drawChart() {
  const frame = (chart.frame = layOut());
  chart.ring = svg("circle", { class: "ring", r: 9 });
  chart.brush = svg("rect", { class: "brush", y: frame.top, height: frame.foot - frame.top });
  $("plot").setAttribute("height", frame.foot + 26);
  const [under, over] = drawMarks(frame);
  $("plot").replaceChildren(
    ...drawAxes(frame), ...under, ...drawBest(frame), ...over, ...drawFigures(frame),
    chart.brush, chart.ring,
  );
  drawLegend(frame);
  pointAt(chart, null);
  $("unzoom").hidden = !view.zoom;
  for (const axis of ["at", "trial"]) $(`by-${axis}`).setAttribute("aria-pressed", view.axis === axis);
}

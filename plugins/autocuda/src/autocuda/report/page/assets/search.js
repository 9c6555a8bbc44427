// Which trials the list shows, and in what order.

// Only a figure as precise as the tables' is sought in them: 128 is more likely a tile's size.
const FIGURE = /\d[.:/-]\d|\d{4}/;

const stateFigures = (states) => states.map((cells) => cells.slice(1).join(" "));
// What a search may need beyond the rows. Each is unpacked on the first search that does.
const EXTRAS = {
  figures: ["details", (d) => [d.reason, ...d.notes, ...d.facts.flat(), ...stateFigures(d.states)]],
  messages: ["details", (d) => [d.message, d.reason, ...d.notes, ...d.facts.flat(), ...d.states.flat()]],
  diffs: ["diffs", (diff) => [diff.text]],
};
const unpacking = {};

async function unpackTexts(extra) {
  const [shelf, textsOf] = EXTRAS[extra];
  for (const pack of packsOf(shelf)) {
    for (const [key, item] of await unpack(pack)) {
      (trialsByNumber.get(key) ?? {})[extra] = textsOf(item).join("\n").toLowerCase();
    }
  }
}

// A total over the baseline belongs to the last trial kept before it, and the headline to the head.
function indexRows() {
  const textsAt = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent);
  for (const trial of trials) {
    const { status, idea, reason, speedup, interval } = trial;
    trial.line = [`#${trial.trial}`, status, idea, reason, speedup, interval].join(" ").toLowerCase();
  }
  let head = null;
  for (const step of chart.steps) {
    if (!step.measured) head = trialsByNumber.get(step.trial);
    if (head) head.line += ` ${step.speedup} ${step.interval}`;
  }
  if (head) head.headline = textsAt("h1, .basis b, .facts dd, #states td:nth-child(n+3)").join(" ").toLowerCase();
  if (trials[0].trial === 0) trials[0].headline = `${trials[0].headline ?? ""} ${textsAt("#states td:nth-child(2)").join(" ")}`;
}

// As people write them: "trial 42" is "#42", "#1,042" is "#1042", and "2×" is "2x".
function queryOf(search) {
  const text = search.toLowerCase().replaceAll("×", "x").replace(/\btrial\s+#?(?=\d)/g, "#");
  return text.replace(/#[\d,]+/g, (number) => number.replaceAll(",", "")).trim();
}

function matcher(word, fields) {
  const number = /^#(\d+)$/.exec(word)?.[1];
  if (number) {
    const named = new RegExp(`(#|trial )${number}(?!\\d)`);
    return (trial) => named.test(trial.line);
  }
  return (trial) => (word.length > 3 && (trial.version ?? trial.commit).startsWith(word))
    || trial.line.includes(word) || fields.some((field) => trial[field]?.includes(word));
}

function inOrder(some, order) {
  const compare = {
    oldest: (a, b) => a.trial - b.trial,
    newest: (a, b) => b.trial - a.trial,
    gain: (a, b) => (b.gain ?? 0) - (a.gain ?? 0),
  }[order];
  // A search for a number alone puts that trial first.
  const sought = Number(/^#?(\d+)$/.exec(queryOf(view.search))?.[1]);
  return [...some].sort((a, b) => (b.trial === sought) - (a.trial === sought) || compare(a, b));
}

async function drawTrials(through) {
  const { search, deep } = view;
  const query = queryOf(search);
  const precise = FIGURE.test(query.replace(/#\d+/g, ""));
  const extras = deep && query ? ["messages", "diffs"] : precise ? ["figures"] : [];
  for (const extra of extras) await (unpacking[extra] ??= unpackTexts(extra));
  if (search !== view.search || deep !== view.deep) return; // a later call draws
  const fields = precise ? [...extras, "headline"] : extras;
  const matchers = query.split(/\s+/).map((word) => matcher(word, fields));
  const found = trials.filter((trial) => matchers.every((matches) => matches(trial)));
  for (const chip of $("statuses").children) {
    const status = chip.firstChild.dataset.status;
    chip.setAttribute("aria-pressed", view.statuses.includes(status));
    chip.lastChild.textContent = ` ${digits(found.filter((t) => t.status === status).length)}`;
  }
  const shown = found.filter((t) => !view.statuses.length || view.statuses.includes(t.status));
  trialList.draw(inOrder(shown, view.order), through);
}

function wireFilters() {
  const choose = (change) => {
    Object.assign(view, change);
    view.tops.trials = null;
    drawTrials();
  };
  for (const status of statusesOf(trials)) {
    const chip = html("button", { type: "button", id: `only-${status}` }, badge(status), " ");
    chip.onclick = () => {
      const others = view.statuses.filter((each) => each !== status);
      choose({ statuses: others.length < view.statuses.length ? others : [...others, status] });
    };
    $("statuses").append(chip);
  }
  [$("search").value, $("deep").checked, $("order").value] = [view.search, view.deep, view.order];
  $("search").oninput = () => choose({ search: $("search").value });
  $("deep").onchange = () => choose({ deep: $("deep").checked });
  $("order").onchange = () => choose({ order: $("order").value });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === $("search") || $("trial").open) return;
    event.preventDefault();
    $("search").focus();
  });
}

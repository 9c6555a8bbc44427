// One trial, with its diff, in a panel over the page.

const DIFF_LINES = 1500; // at a time
const LONGEST_LINE = 2000;

function diffLines(text) {
  const lines = [];
  let [number, inHunk] = [0, false];
  for (const line of text.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -\S+ \+(\d+)/.exec(line);
    if (line.startsWith("diff --git ")) {
      inHunk = false;
      lines.push(["file", "", /^diff --git a\/(.+) b\/\1$/.exec(line)?.[1] ?? line.slice(11)]);
    } else if (hunk) {
      [number, inHunk] = [Number(hunk[1]), true];
      lines.push(["hunk", "", line]);
    } else if (inHunk) {
      const kind = { "+": "added", "-": "removed", "\\": "hunk" }[line[0]] ?? "";
      lines.push([kind, kind === "added" || !kind ? number++ : "", line]);
    } else if (!/^(---|\+\+\+) /.test(line)) {
      lines.push(["hunk", "", line]);
    }
  }
  return lines;
}

function showDiff(text) {
  const lines = diffLines(text);
  const sheet = html("div");
  const more = html("button", { type: "button", id: "more-lines" });
  const extend = (count) => {
    for (const [kind, number, line] of lines.slice(sheet.childElementCount, count)) {
      const rest = line.length - LONGEST_LINE;
      const shown = rest > 0 ? `${line.slice(0, LONGEST_LINE)}… and ${digits(rest)} more` : line;
      sheet.append(html("p", { class: kind, "data-line": number }, shown));
    }
    view.lines = count;
    more.hidden = count >= lines.length;
    more.textContent = `Show more (${digits(lines.length - count)} lines left)`;
  };
  more.onclick = () => extend(view.lines + DIFF_LINES);
  extend(view.lines || DIFF_LINES);
  const attributes = { id: "diff", class: "diff", tabindex: 0, role: "group", "aria-label": "Diff" };
  return [html("div", attributes, sheet), more];
}

function showStates({ states, more_states: more }) {
  if (!states.length) return [];
  const row = (tag) => (cells) => html("tr", {}, cells.map(
    (cell, i) => html(tag, { class: ["text", "", "", "", "wide quiet"][i] }, cell),
  ));
  const titles = row("th")(["State", "Before", "After", "Speed-up", "Interval"]);
  const table = html("table", {}, html("thead", {}, titles), html("tbody", {}, states.map(row("td"))));
  const rest = more > 0 && html("p", { class: "caption" }, `${digits(more)} more states moved less.`);
  return [html("div", {}, table, rest)];
}

// Its commit, and links to its neighbours in the tree.
function treeFacts(trial) {
  const link = (number) => [html("a", { href: `#trial-${number}` }, `trial ${number}`), " "];
  const named = (key) => (trial[key] === undefined ? [] : link(trial[key]));
  const naming = (key) => trials.filter((each) => each[key] === trial.trial).flatMap((each) => link(each.trial));
  return [
    ["Commit", trial.commit.slice(0, 7)],
    ["Version", trial.version?.slice(0, 7)],
    ["Judged against", named("parent")],
    [trial.carried ? "Carries" : "Merges", named("merges")],
    ["Repeats", named("repeats")],
    ["Continued in", trial.aside && naming("parent")],
    ["Merged in", naming("merges")],
  ].filter(([, value]) => value?.length);
}

function showTrial(trial, detail, diff) {
  const command = `autocuda show ${trial.trial} --tag ${about.tag}`;
  const absent = (why) => html("p", { class: "notice" }, `${why} Run `, html("code", {}, command));
  const [, idea, body] = /^(.{0,300})([^]*)$/u.exec(detail?.message ?? trial.idea);
  const figure = trial.trial > 0 && trial.speedup && `${trial.speedup} (${trial.interval}): `;
  const facts = [...treeFacts(trial), ...(detail?.facts ?? [])];
  return [
    html("h3", {}, idea),
    body.trim() && html("p", { class: "prose" }, body.trim()),
    html("p", { class: "verdict prose", "data-status": trial.status },
      html("b", {}, figure), detail?.reason ?? trial.reason),
    originOf(trial) && html("p", { class: "caption" }, originOf(trial)),
    detail?.notes.map((note) => html("p", { class: "notice" }, note)),
    detail ? showStates(detail) : absent("The page had no room for the full message and the states."),
    html("dl", { class: "pairs" },
      facts.flatMap(([label, value]) => [html("dt", {}, label), html("dd", {}, value)])),
    trial.patched && !diff && absent("The page had no room for this diff."),
    diff?.missing && html("p", { class: "notice" }, "This trial's patch file is missing."),
    diff?.cut && absent("This is only the start of a very long diff."),
    diff?.text && showDiff(diff.text),
  ];
}

// In the list's order and within its filters, even from a trial that they leave out.
function neighbour(direction) {
  const all = inOrder(trials, view.forwards && view.order === "newest" ? "oldest" : view.order);
  if (direction < 0) all.reverse();
  const listed = new Set(trialList.items);
  const beyond = all.slice(all.indexOf(trialsByNumber.get(view.trial)) + 1);
  return beyond.find((trial) => listed.has(trial))?.trial;
}

const trialIn = (hash) => Number(/^#trial-(\d+)$/.exec(hash)?.[1]);

let goingBack = null; // history.back() takes a moment, and would close what is opened meanwhile

// The panel is one step of the history, however many trials it shows.
async function openTrial(number) {
  if (goingBack) await goingBack;
  const trial = trialsByNumber.get(number);
  if (!trial) return;
  const hash = `#trial-${number}`;
  if (view.trial === null && location.hash !== hash) {
    savePlace();
    history.pushState({ pushed: true }, "", hash);
  } else {
    history.replaceState(history.state, "", hash);
  }
  if (view.trial !== number) view.lines = 0;
  view.trial = number;
  const [detail, diff] = await Promise.all(["details", "diffs"].map((s) => unpackOne(s, number)));
  if (view.trial !== number) return; // the reader has moved on
  $("trial-title").replaceChildren(`Trial ${number} `, badge(trial.status));
  $("trial-body").replaceChildren();
  fill($("trial-body"), {}, showTrial(trial, detail, diff)).scrollTop = 0;
  $("earlier").setAttribute("aria-disabled", neighbour(-1) === undefined);
  $("later").setAttribute("aria-disabled", neighbour(1) === undefined);
  if (!$("trial").open) $("trial").showModal();
}

function hideTrial() {
  view.trial = null;
  $("trial").close();
  $("trial-body").replaceChildren();
}

function closeTrial() {
  if (view.trial === null) return;
  hideTrial();
  if (!history.state?.pushed) return history.replaceState(history.state, "", location.href.split("#")[0]);
  goingBack = new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
  goingBack.then(() => (goingBack = null));
  history.back();
}

// The address alone says whether a trial is open.
async function followAddress() {
  const number = trialIn(location.hash);
  return trialsByNumber.has(number) ? openTrial(number) : hideTrial();
}

function wireTrial() {
  const dialog = $("trial");
  $("earlier").onclick = () => openTrial(neighbour(-1));
  $("later").onclick = () => openTrial(neighbour(1));
  $("close").onclick = dialog.oncancel = closeTrial;
  dialog.onclose = () => !dialog.open && $("trial-body").hasChildNodes() && closeTrial(); // if `cancel` was skipped
  dialog.onpointerdown = (event) => event.target === dialog && closeTrial();
  document.addEventListener("keydown", (event) => {
    const direction = dialog.open && { k: -1, j: 1 }[event.key];
    if (direction && !event.ctrlKey && !event.metaKey) openTrial(neighbour(direction));
  });
  document.addEventListener("click", (event) => {
    const number = trialIn(event.target.closest("a")?.hash);
    if (Number.isNaN(number) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    view.forwards = !event.target.closest("#trials-list");
    openTrial(number);
  });
}

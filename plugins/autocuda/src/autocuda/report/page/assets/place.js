// Each step of the history holds the reader's choices and place, for a reload or a return.

const SCROLLERS = ["states-box", "kept-box", "trial-body", "diff"];
const SAVE_MS = 200; // after the last event, since browsers ration writes to the history

const focusedPlot = () => [chart, tree].find((plot) => plot.area === document.activeElement);
const topOf = (element) => element.getBoundingClientRect().top;

// What is above may grow, so the place is measured from what the reader is looking at. That is a
// row only once its list's first is out of sight; until then, new rows are what they want to see.
function findAnchor() {
  const reached = (elements, line) => [...elements].findLast((each) => topOf(each) < line);
  for (const list of document.querySelectorAll(".rows")) {
    const pager = list.previousElementSibling.getBoundingClientRect();
    const first = reached(list.children, pager.bottom);
    if (pager.bottom <= 0 || !first || first === list.firstChild) continue;
    const last = reached(list.children, innerHeight);
    return { anchor: first, through: { [list.parentNode.id]: Number(last.id.split("-")[1]) } };
  }
  const section = scrollY && reached(document.querySelectorAll("section"), innerHeight / 3);
  return { anchor: section || $("top"), through: {} };
}

function savePlace(extra) {
  const { anchor, through } = findAnchor();
  const place = {
    anchor: anchor.id,
    top: topOf(anchor),
    through,
    y: scrollY,
    boxes: SCROLLERS.map((id) => [$(id)?.scrollLeft, $(id)?.scrollTop]),
    unfolded: [...document.querySelectorAll("details[open]")].map((each) => each.id),
    focus: document.activeElement?.id,
    caret: [$("search").selectionStart, $("search").selectionEnd],
    pointed: focusedPlot()?.current?.trial?.trial,
  };
  history.replaceState({ ...history.state, view, place, ...extra }, "");
}

function scrollBack(place) {
  const anchor = $(place.anchor);
  scrollTo(0, anchor ? scrollY + topOf(anchor) - place.top : place.y);
}

function restorePlace(place) {
  for (const id of place.unfolded) if ($(id)) $(id).open = true;
  SCROLLERS.forEach((id, i) => $(id)?.scrollTo(...place.boxes[i]));
  $("search").setSelectionRange(...place.caret);
  if (place.focus) $(place.focus)?.focus({ preventScroll: true });
  const plot = focusedPlot();
  if (plot) pointAt(plot, plot.points.find((p) => p.trial && p.trial.trial === place.pointed));
  scrollBack(place);
}

function wireHistory() {
  let timer = null;
  const saveSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(savePlace, SAVE_MS);
  };
  for (const type of ["input", "click", "keyup", "pointerup", "scroll"]) {
    addEventListener(type, saveSoon, { capture: true, passive: true });
  }
  document.querySelector("nav").onclick = () => savePlace();
  addEventListener("beforeunload", () => goingBack || savePlace());
  // The browser would go back to a distance from the top, which an update has made wrong.
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => {
    const covered = view.trial !== null || goingBack; // the page under a panel stays as it is
    followAddress();
    if (!covered && view.trial === null && history.state?.place) scrollBack(history.state.place);
    saveSoon();
  });
}

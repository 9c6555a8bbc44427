// The paged lists: trials, notes and iterations.

class PagedList {
  constructor(name, size, show) {
    Object.assign(this, { name, size, show, items: [] });
  }

  // The first page always starts at the top, and stretches to the row with the key `through`, which
  // the reader had in sight. A later one is known by its first item, so it stays put as more arrive.
  draw(items = this.items, through = null) {
    const { name, size } = this;
    const indexOf = (key) => items.findIndex((item) => item.key === key);
    const first = Math.max(0, indexOf(view.tops[name]));
    const end = Math.max(first + size, indexOf(through) + 1);
    const page = items.slice(first, end);
    const lastPage = end < items.length ? end + Math.floor((items.length - 1 - end) / size) * size : first;
    const button = (text, to) => {
      const attributes = { type: "button", id: `${name}-${text.toLowerCase()}` };
      const element = html("button", { ...attributes, "aria-disabled": to === first }, text);
      element.onclick = () => {
        if (to === first) return;
        // The pager sticks to the top, so the new page begins under it and the buttons do not move.
        const [list, pager] = ["list", "pager"].map((part) => $(`${name}-${part}`).getBoundingClientRect());
        scrollBy(0, list.top - pager.bottom);
        // Nor may a short page let the document shrink from under them.
        const below = document.documentElement.getBoundingClientRect().bottom - innerHeight;
        $(`${name}-list`).style.minHeight = `${Math.max(0, list.height - below)}px`;
        view.tops[name] = to ? items[to].key : null;
        this.draw();
        $(attributes.id).focus({ preventScroll: true });
      };
      return element;
    };
    const range = `${digits(first + 1)} to ${digits(first + page.length)} of ${digits(items.length)}`;
    this.items = items;
    $(`${name}-list`).replaceChildren(
      ...page.map((item) => html("li", { id: `${name}-${item.key}` }, this.show(item))),
    );
    $(`${name}-pager`).replaceChildren();
    fill($(`${name}-pager`), {}, [
      html("span", { role: "status" }, page.length ? range : "Nothing matches."),
      page.length < items.length && [
        button("First", 0),
        button("Previous", Math.max(0, first - size)),
        button("Next", Math.min(end, lastPage)),
        button("Last", lastPage),
      ],
    ]);
  }
}

function folded(id, text) {
  if (text.length <= 280 && text.split("\n").length <= 4) return html("p", { class: "prose" }, text);
  const opening = html("summary", {}, html("span", {}, `${[...text].slice(0, 200).join("")}…`));
  return html("details", { id }, opening, html("p", { class: "prose" }, text));
}

const trialList = new PagedList("trials", 25, (trial) => html(
  "a", { class: "row", id: `open-${trial.trial}`, href: `#trial-${trial.trial}` },
  html("span", { class: "quiet" }, trial.trial),
  badge(trial.status),
  html("span", {}, trial.idea, html("small", {}, trial.reason), html("small", {}, originOf(trial))),
  html("span", {}, trial.trial > 0 && trial.speedup
    && [html("b", {}, trial.speedup), html("small", {}, trial.interval)]),
));

const noteList = new PagedList("notes", 8, (note) => html(
  "div", { class: "note" },
  html("span", { class: "quiet" }, note.time),
  folded(`note-${note.key}`, note.text),
));

const iterationList = new PagedList("iterations", 8, (each) => {
  const link = (number) => {
    const kept = trialsByNumber.get(number)?.commit ? " (kept)" : "";
    return [" ", html("a", { href: `#trial-${number}` }, `${number}${kept}`)];
  };
  const links = each.trials.length ? ["Trials:", ...each.trials.flatMap(link)] : "No trial";
  return html(
    "div", { class: "row" },
    html("span", { class: "quiet" }, each.number),
    html("span", {}, badge(each.outcome), html("small", {}, each.number ? each.stage : "not counted")),
    html("div", {}, html("small", {}, each.brief), html("p", {}, each.detail),
      folded(`summary-${each.key}`, each.summary), html("small", {}, links)),
    html("span", {}, each.spent[0], html("small", {}, each.spent.slice(1).join(", "))),
  );
});

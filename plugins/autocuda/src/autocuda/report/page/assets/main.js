// Unpacks the lists, draws, and puts the reader back where they were.

function wireCopying() {
  for (const button of document.querySelectorAll(".copy")) {
    button.onclick = async () => {
      try {
        await navigator.clipboard.writeText(button.previousSibling.textContent);
        button.textContent = "Copied";
        setTimeout(() => (button.textContent = "Copy"), 1500);
      } catch {
        getSelection().selectAllChildren(button.previousSibling);
      }
    };
  }
}

async function main() {
  const { tried } = history.state ?? {};
  const place = history.state?.place?.through && history.state.place; // not an older page's
  const shelves = ["trials", "steps", "notes", "iterations"];
  const [listed, steps, notes, iterations] = await Promise.all(shelves.map(unpackAll));
  [trials, chart.steps] = [listed, steps];
  for (const trial of trials) trialsByNumber.set(trial.trial, trial);
  indexRows();

  document.documentElement.classList.add("ready");
  drawChart();
  wireChart();
  drawTree();
  wireTree();
  wireFilters();
  wireTrial();
  wireCopying();
  if ($("notes")) noteList.draw(notes.reverse(), place?.through.notes);
  if ($("iterations")) iterationList.draw(iterations.reverse(), place?.through.iterations);
  await drawTrials(place?.through.trials);
  await followAddress();
  if (place) restorePlace(place);
  else if (location.hash) $(location.hash.slice(1))?.scrollIntoView();
  wireHistory();
  document.documentElement.dataset.loaded = Math.round(performance.now());
  follow(tried);
}

main().catch((error) => {
  document.documentElement.classList.remove("ready");
  $("unscripted").textContent = `This browser cannot show the chart and the lists: ${error}`;
  throw error;
});

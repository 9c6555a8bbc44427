// The chart's own controls: its axis, and a drag that zooms it.

function wireChart() {
  const { area } = chart;
  const redraw = (change) => {
    Object.assign(view, change);
    drawChart();
  };
  const spot = (event) => spotIn(chart, event);
  let [pressed, zoomed] = [null, false];
  const dragged = (x) => pressed !== null && Math.abs(x - pressed) > 12;

  area.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    [pressed, zoomed] = [spot(event).x, false];
    area.setPointerCapture(event.pointerId);
  };
  area.onpointermove = (event) => {
    const here = spot(event);
    const width = dragged(here.x) ? Math.abs(here.x - pressed) : 0;
    fill(chart.brush, { x: Math.min(here.x, pressed), width }, []);
    const point = width ? null : nearest(chart, here);
    if (point !== chart.current) pointAt(chart, point);
  };
  // The browser would take the drag for a fling, and the next tap as the order to stop it.
  area.addEventListener("touchmove", (event) => {
    if (event.cancelable && dragged(spot(event.touches[0]).x)) event.preventDefault();
  }, { passive: false });
  // A finger that has dragged makes no click.
  area.onpointerup = (event) => {
    const { x } = spot(event);
    zoomed = dragged(x);
    if (zoomed) {
      const zoom = [pressed, x].map(chart.frame.valueAt).sort((a, b) => a - b);
      redraw(zoom[1] - zoom[0] >= 1 ? { zoom } : {});
    }
    pressed = null;
  };
  // A click comes after the finger has lifted, so it cannot land on the dialog that it opens.
  area.onclick = (event) => {
    if (zoomed) return;
    pointAt(chart, nearest(chart, spot(event)));
    openPointed(chart);
  };
  area.onpointerleave = area.onpointercancel = area.onblur = () => {
    pressed = null;
    chart.brush.setAttribute("width", 0);
    pointAt(chart, null);
  };
  wireKeys(chart);
  $("by-at").onclick = () => redraw({ axis: "at", zoom: null });
  $("by-trial").onclick = () => redraw({ axis: "trial", zoom: null });
  $("unzoom").onclick = () => redraw({ zoom: null });
  new ResizeObserver(() => area.clientWidth !== chart.frame.width && drawChart()).observe(area);
}

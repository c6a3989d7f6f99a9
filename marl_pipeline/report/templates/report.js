const NARROW = 760, AXES = 75, LETTER = 8;  // px

// On a phone the panels stand one under another, as wide as the screen.
function fit(spec, width) {
  if (spec.hconcat) {
    spec.vconcat = spec.hconcat;
    delete spec.hconcat;
  }
  if (spec.concat) spec.columns = 1;
  if (typeof spec.width === "number") spec.width = Math.min(spec.width, width - (spec.height?.step ? 2.5 : 1) * AXES);
  if (spec.title) {
    const title = spec.title.text ? spec.title : { text: spec.title };
    const line = new RegExp(`\\S.{0,${Math.floor((width - AXES) / LETTER)}}(?=\\s|$)|\\S+`, "g");
    spec.title = { ...title, text: [title.text].flat().join(" ").match(line) };
  }
  for (const channel of Object.values(spec.encoding ?? {})) {
    if (channel.legend) channel.legend.columns = Math.min(channel.legend.columns ?? 1, 2);
    if (channel.axis) delete channel.axis.labels;
  }
  for (const part of spec.concat ?? spec.vconcat ?? spec.layer ?? []) fit(part, width);
}

// Charts in closed sections are drawn when these open, so that a report of many variants still loads quickly.
async function drawVisibleCharts() {
  for (const figure of document.querySelectorAll("figure.chart:not([data-state])")) {
    if (figure.dataset.state || figure.closest("details:not([open])")) continue;
    figure.dataset.state = "drawing";
    const spec = JSON.parse(figure.querySelector("script").textContent);
    if (figure.clientWidth < NARROW) fit(spec, figure.clientWidth);
    await vegaEmbed(figure.querySelector(".canvas"), spec, { actions: false, renderer: "svg" });
    figure.dataset.state = "drawn";
  }
}
document.addEventListener("toggle", drawVisibleCharts, true);
drawVisibleCharts();

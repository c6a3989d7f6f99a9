// Charts in closed sections are drawn when these open, so that a report of many variants still loads quickly.
async function drawVisibleCharts() {
  for (const figure of document.querySelectorAll("figure.chart:not([data-state])")) {
    if (figure.dataset.state || figure.closest("details:not([open])")) continue;
    figure.dataset.state = "drawing";
    const spec = JSON.parse(figure.querySelector("script").textContent);
    await vegaEmbed(figure.querySelector(".canvas"), spec, { actions: false, renderer: "svg" });
    figure.dataset.state = "drawn";
  }
}
document.addEventListener("toggle", drawVisibleCharts, true);
drawVisibleCharts();

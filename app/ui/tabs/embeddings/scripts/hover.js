// Shows the face under the pointer. Each thumbnail is requested on demand, so the plot's data contains no images.
// requires: gradio_compat/html_updates
const DEBOUNCE_MS = 60;
const GAP = 16;
const card = Object.assign(document.createElement("div"), { className: "card embeddings-hover", hidden: true });
appendToPage(card);
let hovered = null;

function showCard() {
  if (!hovered) return false;
  card.innerHTML = props.value ?? "";
  const score = card.querySelector(`[data-sample="${hovered.sample}"]`);
  card.hidden = !score;
  if (!score) return false;
  score.append(hovered.scores.map((value) => value.toFixed(3)).join(" → "));
  const getOffset = (pointer, size, limit) => Math.max(0, pointer + GAP + size > limit ? pointer - GAP - size : pointer + GAP);
  card.style.left = `${getOffset(hovered.x, card.offsetWidth, innerWidth)}px`;
  card.style.top = `${getOffset(hovered.y, card.offsetHeight, innerHeight)}px`;
  return true;
}

function onHover({ points: [{ customdata }], event }) {
  const point = (hovered = { sample: customdata[0], scores: customdata.slice(1), x: event.clientX, y: event.clientY });
  if (!showCard()) setTimeout(() => hovered === point && trigger("input", { sample: point.sample }), DEBOUNCE_MS);
}

function hideCard() {
  hovered = null;
  card.hidden = true;
}

watch("value", showCard);
document.addEventListener("plot-ready", ({ target: plot }) => {
  if (!plot.closest("#embeddings-plot")) return;
  plot.on("plotly_hover", onHover);
  for (const name of ["plotly_unhover", "plotly_click", "plotly_selecting"]) plot.on(name, hideCard);
  plot.addEventListener("mouseleave", hideCard);
});

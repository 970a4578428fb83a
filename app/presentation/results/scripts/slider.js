// Dragging the slider shows rates that are embedded in the page. Releasing it sends the threshold to the server.
function showRates(slider) {
  const card = slider.closest(".threshold");
  const stop = JSON.parse(card.dataset.stops)[slider.value];
  card.style.setProperty("--position", slider.value / slider.max);
  slider.setAttribute("aria-valuetext", stop.threshold);
  for (const readout of card.querySelectorAll("[data-readout]")) readout.textContent = stop[readout.dataset.readout];
  return { run: card.dataset.run, threshold: stop.value };
}
element.addEventListener("input", (event) => showRates(event.target));
element.addEventListener("change", (event) => trigger("select", showRates(event.target)));
element.addEventListener("click", (event) => {
  if (!event.target.matches(".reset-threshold")) return;
  const slider = element.querySelector(".threshold input");
  slider.value = slider.defaultValue;
  trigger("select", showRates(slider));
});

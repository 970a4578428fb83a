// A click, Enter or Space on an element with data-pick sends its value to Python.
const pick = (event) => {
  const target = event.target.closest("[data-pick]");
  if (target) trigger("select", { pick: target.dataset.pick });
};
element.addEventListener("click", pick);
element.addEventListener("keydown", (event) => {
  if (!["Enter", " "].includes(event.key) || !event.target.matches("[data-pick]:not(button, input)")) return;
  event.preventDefault();
  pick(event);
});
element.addEventListener("click", ({ target }) => target.matches(".dismiss") && trigger("clear"));

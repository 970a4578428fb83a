// Send a button's data-action and data-position to Python. Selecting a face highlights its neighbors in the memory bank.
element.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-action]");
  const anchor = target.closest(".anchor");
  if (button?.dataset.action === "explain") trigger("select", { ...button.dataset });
  else if (button) trigger("submit", { ...button.dataset });
  else if (anchor) {
    const neighbors = anchor.dataset.neighbors.split(" ");
    element.querySelectorAll(".anchor").forEach((other) => other.classList.toggle("selected", other === anchor));
    element.querySelectorAll(".entries.current .entry").forEach((entry) => entry.classList.toggle("neighbor", neighbors.includes(entry.dataset.position)));
  }
});

// On each update, gr.HTML patches its children in place: it removes added nodes, and reuses inputs with their state.

// Moves a floating node out of the component, so that updates do not affect it.
function appendToPage(node) {
  element.closest(".gradio-container").append(node);
}

// Unchecks a checkbox when an update reuses it for another value of `attribute`.
function uncheckOnReuse(attribute) {
  new MutationObserver((changes) => {
    for (const { target } of changes) target.checked = false;
  }).observe(document.body, { subtree: true, attributeFilter: [attribute] });
}

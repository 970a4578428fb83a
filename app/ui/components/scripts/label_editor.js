// One toolbar for the checked faces of the active tab. It sends exactly the sample IDs that the checkboxes hold.
// requires: gradio_compat/html_updates
const toolbar = element.querySelector(".label-editor");
appendToPage(toolbar);
const [form, response] = [toolbar.querySelector("form"), toolbar.querySelector(".label-editor-response")];
const [message, undo] = response.children;
const getChecked = () => [...document.querySelectorAll("[data-sample-ids]:checked")].filter((checkbox) => checkbox.offsetParent);
const getSampleIds = () => [...new Set(getChecked().flatMap((checkbox) => checkbox.dataset.sampleIds.split(" ")))];
let submitted = [];
let lastEditId = null;

function updateToolbar() {
  const count = getSampleIds().length;
  const text = `${count.toLocaleString("en")} selected`;
  if (form.firstElementChild.textContent !== text) form.firstElementChild.textContent = text;
  form.querySelector("[value=include]").hidden = !getChecked().some((checkbox) => checkbox.closest(".excluded"));
  form.hidden = !count;
  toolbar.hidden = form.hidden && response.hidden;
}

function showMessage(text, edit = null, failed = false) {
  [message.textContent, response.hidden, undo.hidden, lastEditId] = [text, !text, edit === null, edit];
  response.classList.toggle("failed", failed);
  updateToolbar();
}

function close() {
  for (const checkbox of getChecked()) checkbox.checked = false;
  form.reset();
  showMessage("");
}

form.onsubmit = (event) => {
  event.preventDefault();
  const typed = [...new FormData(form)].filter(([, value]) => value.trim());
  const action = event.submitter.value;
  submitted = getChecked();
  trigger("submit", { samples: getSampleIds(), changes: action === "change" ? Object.fromEntries(typed) : { excluded: action === "exclude" } });
  showMessage("Saving…");
};
undo.onclick = () => {
  submitted = [];
  trigger("submit", { undo: lastEditId });
  showMessage("Undoing…");
};
toolbar.querySelector(".label-editor-close").onclick = close;
toolbar.addEventListener("keydown", (event) => event.key === "Escape" && close());

watch("value", () => {
  const { text, edit, failed } = JSON.parse(props.value);
  if (!failed) for (const checkbox of submitted) checkbox.checked = false;
  if (!failed && !getChecked().length) form.reset();
  const hadFocus = toolbar.contains(document.activeElement);
  showMessage(text, edit, failed);
  if (hadFocus && form.hidden && edit) undo.focus();
});

// A checkbox may be nested in an element that opens the Explain tab.
document.addEventListener("click", (event) => event.target.closest(".sample-checkbox") && event.stopPropagation(), true);
document.addEventListener("change", ({ target }) => target.matches("[data-sample-ids]") && showMessage(""));
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("[data-sample-ids]")) return;
  event.preventDefault();
  event.target.checked = true;
  showMessage("");
  form.elements.label.focus();
});
addEventListener("tab-opened", () => showMessage(""));

uncheckOnReuse("data-sample-ids"); // before the next observer, which counts the checked boxes
new MutationObserver(() => {
  if (!toolbar.hidden || document.querySelector("[data-sample-ids]:checked")) updateToolbar();
}).observe(document.body, { subtree: true, childList: true, attributeFilter: ["data-sample-ids", "aria-selected"] });

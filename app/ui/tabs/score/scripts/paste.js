// While the Score tab is visible, forwards pasted files unchanged to its drop zone.
document.addEventListener("paste", (event) => {
  const zone = document.querySelector("#score-files");
  const input = zone?.querySelector("input[type=file]");
  if (!input || !zone.offsetWidth || !event.clipboardData.files.length) return;
  input.files = event.clipboardData.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});

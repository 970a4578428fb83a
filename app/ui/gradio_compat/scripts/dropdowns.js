// Gradio opens a dropdown's list shortly after any keydown. After Tab it would stay open and cover the controls below.
addEventListener("keydown", (event) => event.key === "Tab" && event.target.role === "combobox" && event.stopPropagation(), true);

// Adds a CSV download button to every table, except those with data-no-download, which have a separate export.
function formatField(cell) {
  const text = (cell.dataset.value ?? (cell.innerText || cell.textContent)).replace(/\s+/g, " ").trim();
  const formula = /^[=+\-@]/.test(text) && !/^[+-]?[\d.,]+(e[+-]?\d+)?%?$/.test(text);
  return `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function readRows(table) {
  const rows = [...table.rows].map(() => []);
  for (const [top, row] of [...table.rows].entries()) {
    let left = 0;
    for (const cell of row.cells) {
      while (rows[top][left]) left++;
      for (const spanned of rows.slice(top, top + cell.rowSpan)) {
        for (let offset = 0; offset < cell.colSpan; offset++) spanned[left + offset] = formatField(cell);
      }
    }
  }
  return rows;
}

function downloadTable(table) {
  const text = readRows(table).map((row) => `${row.join(",")}\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  const name = table.closest(".block[id]:not([id^=component-])")?.id ?? "table";
  Object.assign(document.createElement("a"), { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// The button is the table's last child, which Gradio removes on an update without affecting the other children.
new MutationObserver(() => {
  for (const table of document.getElementsByTagName("table")) {
    if (!table.matches(".html-container table:not([data-no-download], :has(> caption > .download))")) continue;
    const caption = table.appendChild(Object.assign(document.createElement("caption"), { className: "below" }));
    caption.innerHTML = '<button class="download" data-format="CSV" aria-label="Save this table as CSV"></button>';
  }
}).observe(document.body, { childList: true, subtree: true });
document.addEventListener("click", ({ target }) => target.matches("caption > .download") && downloadTable(target.closest("table")));

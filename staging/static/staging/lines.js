// Keeps a document's totals in step with what is typed. They are for the eye: the server adds up for itself.
"use strict";

// It follows the server's reading of the usual spellings. What is unclear, such as 1,234, is NaN.
function typedAmount(text) {
  const digits = text.replace(/[^\d.,]/g, "");
  const [, whole, mark, fraction] = digits.match(/^(.*?)(?:([.,])(\d*))?$/);
  if (/^[1-9]\d{0,2}$/.test(whole) && fraction?.length === 3 && !/\d[ '’]\d/.test(text)) return NaN;
  const isGrouping = mark && whole.includes(mark);
  const amount = Number(isGrouping ? digits.replace(/\D/g, "") : `0${whole.replace(/\D/g, "")}.${fraction ?? ""}`);
  return /[-−(]/.test(text) ? -amount : amount;
}

function showTotal(cell, change) {
  if (!cell?.textContent) return;
  cell.dataset.stored ??= cell.textContent;
  // The server says which decimal mark it wrote, since the browser may expect another for the same language.
  const [whole, fraction = ""] = cell.dataset.stored.split(cell.closest("table").dataset.decimalMark);
  const stored = Number(`${whole.replace(/[^\d-]/g, "")}.${fraction}`);
  const amount = Number((stored + change).toFixed(fraction.length)) + 0;
  const style = { minimumFractionDigits: fraction.length, numberingSystem: "latn" };
  cell.textContent = Number.isNaN(amount) ? "?" : amount.toLocaleString(document.documentElement.lang, style);
}

function addUpLines() {
  const table = document.querySelector("#lines table");
  const changes = {};
  let net = 0;
  for (const row of table.rows) {
    const isRemoved = row.querySelector("[name=_remove]")?.checked;
    for (const input of row.querySelectorAll("[data-sum]")) {
      const change = (isRemoved ? 0 : typedAmount(input.value)) - Number(input.dataset.stored);
      changes[input.dataset.sum] = (changes[input.dataset.sum] ?? 0) + change;
      net += input.dataset.sum === "credit" ? -change : change;
    }
    showTotal(row.querySelector("[data-running], [data-balance]"), net);
  }
  for (const cell of table.querySelectorAll("[data-total]")) showTotal(cell, changes[cell.dataset.total] ?? 0);
}

// The listener is on the document, because the table is replaced when a re-post fails.
document.addEventListener("input", (event) => event.target.closest("#lines") && addUpLines());
addUpLines();

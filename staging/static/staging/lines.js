// Keeps a document's totals in step with what is typed. They are for the eye: the server adds up for itself.
const table = document.querySelector("#lines table");
const amountOf = (text) => Number(text.replaceAll(",", "")) || 0;

function show(cell, change) {
  if (!cell?.textContent) return;
  cell.dataset.stored ??= cell.textContent;
  const digits = cell.dataset.stored.split(".")[1]?.length ?? 0;
  const amount = Number((amountOf(cell.dataset.stored) + change).toFixed(digits)) || 0;
  cell.textContent = amount.toLocaleString("en", { minimumFractionDigits: digits });
}

function addUp() {
  const changes = {};
  let net = 0;
  for (const row of table.rows) {
    const isRemoved = row.querySelector("[name=_remove]")?.checked;
    for (const input of row.querySelectorAll("[data-sum]")) {
      const change = (isRemoved ? 0 : amountOf(input.value)) - amountOf(input.dataset.stored);
      changes[input.dataset.sum] = (changes[input.dataset.sum] ?? 0) + change;
      net += input.dataset.sum === "credit" ? -change : change;
    }
    show(row.querySelector("[data-running], [data-balance]"), net);
  }
  for (const cell of table.querySelectorAll("[data-total]")) show(cell, changes[cell.dataset.total] ?? 0);
}

table.addEventListener("input", addUp);
addUp();

const headings = [...document.querySelectorAll("#candidates th")];
const body = document.querySelector("#candidates tbody");
const pinned = body.querySelector(".chosen:first-child");
const words = new Intl.Collator("en", { numeric: true });
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const numeric = heading.classList.contains("number");
  const key = (cell) => numeric ? cell.dataset.value?.replace("inf", "Infinity") : cell.textContent;
  // The answer stays first if it began there.
  const keyed = [...body.rows].filter((row) => row !== pinned).map((row) => [key(row.cells[column]), row]);
  // Empty cells go last in both directions.
  keyed.sort(([a], [b]) => !a || !b ? !a - !b : sign * (numeric ? a - b || 0 : words.compare(a, b)));
  body.append(...keyed.map(([, row]) => row));
  body.closest(".scroll").scrollTop = 0;
}));

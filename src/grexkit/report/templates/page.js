"use strict";

const collator = new Intl.Collator("en", { numeric: true });

/** Order rows by the column under a heading, reversing on a second click. Empty cells always come last. */
function sortBy(heading, body) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const compare = heading.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const keyed = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: cell.dataset.value ?? cell.textContent };
  });
  keyed.sort((a, b) => (a.key === "") - (b.key === "") || sign * compare(a.key, b.key));
  body.replaceChildren();
  body.append(...keyed.map(({ row }) => row));
}

/** Show only the rows that hold every word of the query, and return how many they are. */
function filterBy(query, body) {
  const words = query.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const row of Array.from(body.rows)) {
    const text = Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
    if (!row.hidden) shown += 1;
  }
  return shown;
}

/** Draw the plotly figure stored in an element, unless that has been done. */
function draw(element) {
  const source = element.querySelector("script");
  if (!source) return;
  const { data, layout } = JSON.parse(source.textContent);
  element.replaceChildren();
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d"]];
  Plotly.newPlot(element, data, layout, { modeBarButtons, displaylogo: false, responsive: true, typesetMath: false });
}

for (const table of document.querySelectorAll(".table")) {
  const body = table.querySelector("tbody");
  for (const heading of table.querySelectorAll("th")) heading.addEventListener("click", () => sortBy(heading, body));
  table.querySelector("input")?.addEventListener("input", ({ target }) => {
    const shown = filterBy(target.value, body);
    table.querySelector("output").value = `${shown.toLocaleString("en")} of ${body.rows.length.toLocaleString("en")}`;
  });
}

// A plot is drawn when it nears the screen, so that a page with many opens at once.
const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "800px" },
);
for (const element of document.querySelectorAll(".interactive")) {
  observer.observe(element);
  addEventListener("beforeprint", () => draw(element));
}

// The page reads whole without this. It sorts tables, unfolds everything for print, and mends the
// links where a viewer such as MLflow's shows the page in a frame with no address of its own.
const names = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map(row => row.cells[heading.cellIndex]);
    const [x, y] = [a.dataset.value, b.dataset.value];
    if (x && y) return sign * (x - y);
    if (x || y) return x ? -1 : 1; // a missing number goes last, either way
    return sign * names.compare(a.textContent, b.textContent);
  });
  body.append(...rows);
}

for (const table of document.querySelectorAll("table:has(tbody tr:nth-child(3))")) {
  table.classList.add("sortable");
  for (const heading of table.querySelectorAll("thead th")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => sortBy(heading));
  }
}

if (["blob:", "about:", "data:"].includes(location.protocol)) {
  for (const link of document.querySelectorAll("a[href]")) {
    const target = link.getAttribute("href");
    if (target.startsWith("#")) {
      link.addEventListener("click", event => {
        event.preventDefault(); // or the frame would load another address, and go blank
        document.getElementById(target.slice(1)).scrollIntoView();
      });
    } else if (link.closest("nav")) {
      link.remove();
    } else {
      // No file beside the page can be reached from here, so the reader is told where it lies.
      const path = document.createElement("code");
      path.textContent = target.split("#")[0];
      link.replaceWith(`${link.textContent} (`, path, ")");
    }
  }
}

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const each of folded) each.open = true;
});
addEventListener("afterprint", () => folded.forEach(each => (each.open = false)));

"""Opens a page in headless Chromium, at desktop and phone width, and reports what it shows."""

import html
import json
import os
import re
import subprocess

WIDTHS = (1280, 1030, 390)
HEIGHT = 800
# Frames, since a headless window cannot be as narrow as a phone.
_INSPECT = """
function faultsOf(svg) {
  const edge = svg.getBoundingClientRect(), faults = [];
  const slack = edge.width / 130;  // a line's box is taller than its letters
  const texts = [...svg.querySelectorAll("text")];
  texts.forEach((text, n) => {
    const a = text.getBoundingClientRect();
    const sides = [edge.left - a.left, a.right - edge.right, a.bottom - edge.bottom];
    if (Math.max(edge.top - a.top, ...sides) > slack) faults.push(`${text.textContent}: cut off`);
    for (const other of texts.slice(n + 1)) {
      const b = other.getBoundingClientRect();
      if (Math.min(a.right, b.right) > Math.max(a.left, b.left) &&
          Math.min(a.bottom, b.bottom) > Math.max(a.top, b.top) + slack)
        faults.push(`${text.textContent}: overlaps ${other.textContent}`);
    }
  });
  return faults.map(fault => `${svg.parentNode.ariaLabel}: ${fault}`);
}
// The rows of the first table of models, after each of two presses on the heading of its MACs.
function sortedMacs(page) {
  const headings = [...page.querySelectorAll("#models thead th")];
  const heading = headings.find(each => each.textContent === "MACs");
  return [1, 2].map(() => {
    heading?.querySelector("button").click();
    const rows = heading ? [...heading.closest("table").tBodies[0].rows] : [];
    return rows.map(row => Number(row.cells[heading.cellIndex].textContent.replaceAll(",", "")));
  });
}
function inspect(frame) {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const inView = each => each.getBoundingClientRect().bottom <= frame.clientHeight;
  const firstScreen = all("main :is(p, li)").filter(inView).map(each => each.innerText).join(" ");
  const figuresInView = all("svg").filter(each => each.checkVisibility() && inView(each)).length;
  all("details").forEach(each => each.open = true);
  const faults = all("svg").flatMap(faultsOf), root = page.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push("the page scrolls sideways");
  for (const table of all("table"))
    if (table.getBoundingClientRect().right > table.parentNode.getBoundingClientRect().right + 1)
      faults.push(`${table.closest("figure")?.querySelector("b").textContent} overflows`);
  for (const cell of all("th, td"))
    if (cell.scrollWidth > cell.clientWidth + 1) faults.push(`${cell.textContent}: cut off`);
  frame.contentWindow.scrollTo(0, root.scrollHeight);
  if (all("nav").some(each => each.getBoundingClientRect().top < 0)) faults.push("no navigation");
  return {
    faults,
    firstScreen,
    figuresInView,
    sortedMacs: sortedMacs(page),
    // This frame, like MLflow's, has no address beside which a file could be found.
    fileLinks: all("a:not([href^='#'])").length,
    scrollsTo: all("nav a").slice(0, 3).map(link => {
      link.click();
      return Math.round(page.querySelector(link.hash).getBoundingClientRect().top);
    }),
    scripts: all("script").length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    elements: [...new Set(all("*").map(each => each.localName))],
    panels: all("svg").length,
    text: page.body.innerText,
  };
}
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(inspect));
};
"""


def inspect_page(chromium, page, scratch):
    source = html.escape(page.read_text(encoding="utf-8"))
    frames = "".join(
        f'<iframe width="{width}" height="{HEIGHT}" srcdoc="{source}"></iframe>' for width in WIDTHS
    )
    outer = scratch / "frames.html"
    outer.write_text(f'<meta charset="utf-8"><script>{_INSPECT}</script>{frames}', encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        f"--user-data-dir={scratch / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # without which it does not start as root
    done = subprocess.run(
        [chromium, *flags, "--dump-dom", outer.as_uri()],
        capture_output=True,
        timeout=300,
        check=True,
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.S)[1]))

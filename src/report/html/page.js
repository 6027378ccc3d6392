// Conveniences only: the page says everything without them.
const filter = document.getElementById("filter");

function narrow() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of document.querySelectorAll("#checks tbody tr")) {
    const text = Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

function unfold(hash) {
  let target = document.getElementById(decodeURIComponent(hash.slice(1)));
  for (; target; target = target.parentElement.closest("details")) target.open = true;
}

filter?.addEventListener("input", narrow);
for (const link of document.querySelectorAll("#matrix a")) {
  link.addEventListener("click", () => {
    filter.value = link.dataset.filter ?? "";
    narrow();
    unfold(link.hash);
  });
}
addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll("details:not(#checks)")) folded.open = true;
});
unfold(location.hash);

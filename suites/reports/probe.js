// Added to a page by browser.rs: uses it as a reader would, and writes down what it saw.
const all = (selector) => [...document.querySelectorAll(selector)];
const visible = (selector) => all(selector).filter((each) => each.checkVisibility());
const verdict = document.querySelector("h1");
const junit = new DOMParser().parseFromString(JUNIT, "application/xml");
const seen = {
  verdict: verdict.getBoundingClientRect().bottom < 150 ? verdict.textContent : "out of sight",
  requests: performance.getEntriesByType("resource").length,
  too_wide: document.documentElement.scrollWidth > innerWidth,
  injected: all("img, [onerror], a[href^=javascript]").length,
  text: document.body.innerText,
  plots: visible(".plot").filter((plot) => plot.querySelector("line.bound + text, circle")).length,
  wrong_squares: visible(".map .wrong").map((path) => path.getBBox().height),
  replays: visible(".replay").length,
  junit_tests: junit.querySelector("parsererror") ? null : junit.querySelectorAll("testcase").length,
};
document.querySelector("#matrix td.good a")?.click();
seen.rows_after_click = visible("#checks tbody tr").length;
const bytes = new TextEncoder().encode(JSON.stringify(seen));
document.body.textContent = `SEEN[${bytes.join()}]SEEN`;

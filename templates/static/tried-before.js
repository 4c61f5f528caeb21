// Shows the past rejections that resemble the form, whenever typing pauses, at the foot of the window.

const panel = document.querySelector("[data-tried-before]");
const status = document.getElementById("tried-before-status");
const form = panel.closest("form");
const [toggle, list] = panel.children;
let timer, request, shown;

async function look() {
  request?.abort();
  request = new AbortController();
  const typed = [...new FormData(form)].filter(([name, value]) => typeof value === "string" && name !== "rest");
  const body = new URLSearchParams(typed);
  if (!body.has("operator")) body.set("operator", panel.dataset.operator);
  const options = { method: "POST", body, signal: request.signal, redirect: "error" };
  // It is only advice, so a failure leaves the form as it is.
  const html = await fetch(panel.dataset.triedBefore, options).then((response) => (response.ok ? response.text() : null)).catch(() => null);
  if (html === null || html === shown) return;
  list.innerHTML = shown = html;
  for (const link of list.querySelectorAll("a")) link.target = "_blank";
  const count = list.querySelectorAll("li").length;
  panel.hidden = !count;
  status.textContent = count ? `Similar past rejections: ${count}, listed before the form's last button.` : "";
  expand(toggle.ariaExpanded === "true");
  uncover(document.activeElement);
}

function expand(isExpanded) {
  toggle.ariaExpanded = isExpanded;
  toggle.textContent = isExpanded ? "Show less" : `Show all ${list.querySelectorAll("li").length}`;
}

// A tall editor is left alone, since scrolling to its end could hide the line that is being typed.
function uncover(field) {
  if (!form.contains(field) || panel.contains(field) || field.offsetHeight > innerHeight / 3) return;
  const { top, bottom } = field.getBoundingClientRect();
  const edge = panel.getBoundingClientRect();
  if (bottom > edge.top && top < edge.bottom) scrollBy(0, bottom - edge.top + 8);
}

toggle.addEventListener("click", () => expand(toggle.ariaExpanded !== "true"));
form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(look, 400);
});
// A phone's keyboard covers the foot of the window without making the window shorter.
for (const change of ["resize", "scroll"]) {
  visualViewport.addEventListener(change, ({ target: { height, offsetTop, scale } }) => {
    panel.style.bottom = scale > 1 ? "" : `${Math.max(0, innerHeight - height - offsetTop)}px`;
  });
}
look();

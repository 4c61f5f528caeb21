// Shows the past rejections that resemble the form, whenever typing pauses.

const panel = document.querySelector("[data-tried-before]");
const form = panel.closest("form");
const [status, list] = panel.children;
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
  const count = list.querySelectorAll("li").length;
  status.textContent = count ? `Similar past rejections: ${count}, listed below the claim.` : "";
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(look, 400);
});
look();

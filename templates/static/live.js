// While an element has data-poll, fetch that URL and swap in each [data-live] element that changed.
// The others stay as they are, so an opened rung, the focus and a half-filled checklist all survive.

const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));

const announcer = Object.assign(document.createElement("p"), { className: "skip", ariaLive: "polite" });
document.body.append(announcer);

function swap(part) {
  const old = document.getElementById(part.id);
  if (!old || served.get(part.id) === part.outerHTML) return;
  served.set(part.id, part.outerHTML);
  const focusable = "a, button, summary";
  const focused = [...old.querySelectorAll(focusable)].indexOf(document.activeElement);
  const details = part.querySelectorAll("details");
  old.querySelectorAll("details").forEach((each, index) => each.open && details[index]?.setAttribute("open", ""));
  old.replaceWith(part);
  part.querySelectorAll(focusable)[focused]?.focus({ preventScroll: true });
  const finished = part.querySelector("summary.rung");
  if (finished) announcer.textContent = finished.textContent;
}

export function show(html) {
  new DOMParser().parseFromString(html, "text/html").querySelectorAll("[data-live]").forEach(swap);
}

async function poll() {
  const url = document.querySelector("[data-poll]")?.dataset.poll;
  if (!url) return;
  // A portal that is restarting will answer a later poll.
  const response = document.hidden ? null : await fetch(url).catch(() => null);
  if (response?.ok) show(await response.text().catch(() => ""));
  setTimeout(poll, 1000);
}

setTimeout(poll, 1000);

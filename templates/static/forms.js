// For every form that posts. The server makes each take effect once, and keeps one whose sign-in has lapsed.
import { forget, restore, send, signOut } from "./drafts.js";

// The second half of a double click may land on the next page, where another button has taken this one's place.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail > 1 && button?.type === "submit" && button.form?.getAttribute("method") === "post") event.preventDefault();
  if (event.target.closest("[data-discard]")) [...event.target.closest("form").elements].forEach(forget);
}, { capture: true });

document.addEventListener("submit", ({ target: form, submitter, defaultPrevented }) => {
  if (form.getAttribute("action")?.endsWith("/logout/")) signOut();
  else if (!defaultPrevented && form.elements.shown_to) send(form, submitter);
});

// By then the page's other scripts listen, and have opened the forms that they make.
document.addEventListener("DOMContentLoaded", () => [...document.forms].forEach(restore));

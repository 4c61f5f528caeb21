// Everything here also works without a script, at the price of loading the page again.
import "./checklist.js";
import { placesAt } from "./drafts.js";

const lineForm = document.getElementById("line-form")?.content.firstElementChild;
const placeOf = (link) => new URL(link).searchParams.get("on");

// A line's number opens a form under the line.
function open(link) {
  const row = link.parentElement;
  const opened = [...document.forms].find((form) => form.elements.place?.value === placeOf(link));
  if (opened) return opened;
  row.after(lineForm.cloneNode(true));
  row.nextElementSibling.elements.place.value = placeOf(link);
  return row.nextElementSibling;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest(".row > a, [data-discard]");
  if (!link) return;
  event.preventDefault();
  if ("discard" in link.dataset) link.closest("form").remove();
  else open(link).elements.body.focus();
});

const drafted = placesAt(lineForm?.getAttribute("action"));
if (drafted.size) document.querySelectorAll(".row > a").forEach((link) => drafted.has(placeOf(link)) && open(link));

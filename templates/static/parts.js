// A link opens what it points to. Current browsers open the parts around it themselves, with no script.

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.matches(".ladder > li, #checklists > div")) target.querySelector("details")?.setAttribute("open", "");
  if (!target?.closest("details:not([open])")) return;
  for (let part; (part = target.closest("details:not([open])")); ) part.open = true;
  target.scrollIntoView();
}

document.addEventListener("click", (event) => reveal(event.target.closest("a[href^='#']")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);

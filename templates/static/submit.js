const form = document.getElementById("submission");
const margins = JSON.parse(document.getElementById("margins").textContent);

function ceiling() {
  const { kind, share, local_speedup: speedup, target } = form.elements;
  if (kind.value !== "speedup") return ["–", `A ${kind.value} needs neither figure. It must only be no slower.`];
  const typed = share.value.trim();
  const f = typed.endsWith("%") ? Number(typed.slice(0, -1)) / 100 : Number(typed);
  const s = Number(speedup.value.trim().replace(/[x×]$/i, ""));
  if (!(f > 0 && f < 1 && s > 1)) return ["–", "It needs a share between 0 and 1, and a speedup above 1."];
  const value = 1 / (1 - f + f / s);
  const required = 1 + margins[target.value];
  const relation = value > required ? "clears" : "cannot clear";
  return [
    `${value.toFixed(3)}×`,
    `That ${relation} the ${Number(required.toFixed(4))}× that ${target.value} requires. ` +
      `An infinitely fast kernel would give ${(1 / (1 - f)).toFixed(3)}×.`,
  ];
}

function showCeiling() {
  const [figure, note] = ceiling();
  const output = document.getElementById("ceiling");
  if (output.querySelector("small").textContent === note && output.querySelector("b").textContent === figure) return;
  output.querySelector("b").textContent = figure;
  output.querySelector("small").textContent = note;
}

form.addEventListener("input", showCeiling);
showCeiling();

// Choosing an operator moves the form to a target that calls it: the one that a link to the form would get.
async function followOperator() {
  const { operator, target } = form.elements;
  const query = () => new URLSearchParams({ operator: operator.value, target: target.value }).toString();
  const asked = query();
  const html = await fetch(`/reviews/claim/?${asked}`).then((response) => response.text()).catch(() => "");
  const chosen = new DOMParser().parseFromString(html, "text/html").querySelector("[name=target] [selected]");
  if (!chosen || asked !== query()) return;
  target.value = chosen.value;
  target.dispatchEvent(new Event("input", { bubbles: true }));
}

if (location.pathname.startsWith("/reviews/")) form.elements.operator?.addEventListener("change", followOperator);

// Chosen files go straight into the form, where they can be read before they are submitted.
const { upload, load } = form.elements;
if (load) load.hidden = true;
upload?.addEventListener("change", () => {
  const bytes = [...upload.files].reduce((sum, file) => sum + file.size, 0);
  upload.setCustomValidity(bytes > upload.dataset.maxBytes ? "These files are larger than a submission may be." : "");
  if (upload.files.length) form.requestSubmit(load);
});

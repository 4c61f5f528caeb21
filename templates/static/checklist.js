// Answers save as they are given: only what changed, and one request at a time so that the last word wins.
import { forget } from "./drafts.js";
import { show } from "./live.js";

const form = document.getElementById("answers");
const seen = JSON.parse(form?.elements.seen.value ?? "{}");
const unsaved = new Map();
const disputed = new Set();
let timer;
let isSaving = false;
let isLeaving = false;

// The server overwrites only a value that this page has seen or sent: see portal/core/edits.py.
function see(name, values) {
  seen[name] = values;
  form.elements.seen.value = JSON.stringify(seen);
}

function tell(kind, text) {
  Object.assign(document.getElementById("saving"), { className: `notice ${kind}`, textContent: text });
}

async function save() {
  const sent = [...unsaved].filter(([name]) => !disputed.has(name));
  if (isSaving || !sent.length) return;
  isSaving = true;
  sent.forEach(([name, value]) => see(name, [...seen[name], value]));
  const fixed = ["shown_to", "template"].map((name) => [name, form.elements[name].value]);
  const known = JSON.stringify(Object.fromEntries(sent.map(([name]) => [name, seen[name]])));
  const body = new URLSearchParams([...sent, ...fixed, ["seen", known], ["action", "autosave"]]);
  // The cookie's token is current even after signing in again in another tab.
  const headers = { "X-CSRFToken": document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] ?? "" };
  const response = await fetch(form.getAttribute("action"), { method: "POST", headers, body, keepalive: true }).catch(() => null);
  const text = (await response?.text().catch(() => "")) ?? "";
  isSaving = false;
  if (response?.status === 409) {
    const conflicts = new DOMParser().parseFromString(text, "text/html").querySelectorAll("[data-conflict]");
    conflicts.forEach(dispute);
    if (!conflicts.length) return tell("error", "Not saved. It is being changed in another tab.");
  } else if (!response?.ok || response.redirected) {
    const isExplained = response?.headers.get("Content-Type")?.startsWith("text/plain");
    return tell("error", `Not saved. ${isExplained ? text : "Check that you are online and signed in, then save again."}`);
  } else {
    sent.forEach(([name, value]) => settle(name, value));
    show(text);
  }
  report();
  save();
}

function report() {
  if (disputed.size) tell("error", "Not saved: it is in conflict with a newer change from another tab.");
  else tell("success", `Saved. ${document.querySelector("#readiness p").textContent}`);
}

function settle(name, value) {
  const field = form.elements[name];
  see(name, [value]);
  if (unsaved.get(name) !== value) return;
  unsaved.delete(name);
  if (field instanceof RadioNodeList) return;
  field.defaultValue = value;
  forget(field);
}

// Shows both values beside the field, which then waits for a choice.
function dispute(box) {
  const { conflict: name, saved } = box.dataset;
  const field = form.elements[name];
  const choices = {
    "Save mine": () => (see(name, [saved]), save()),
    "Take the newer": () => {
      if (field instanceof RadioNodeList) field.forEach((radio) => (radio.checked = radio.value === saved));
      else field.value = saved;
      unsaved.set(name, saved);
      settle(name, saved);
      report();
    },
  };
  const actions = Object.assign(document.createElement("p"), { className: "actions" });
  for (const [label, choose] of Object.entries(choices)) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: label });
    button.addEventListener("click", () => (disputed.delete(name), box.remove(), choose()));
    actions.append(button);
  }
  box.querySelector("b").textContent = "In conflict with a newer change from another tab";
  Object.assign(box, { className: "notice error", role: "alert" }).append(actions);
  (field instanceof RadioNodeList ? field[0].closest("fieldset") : field).after(box);
  disputed.add(name);
}

form?.addEventListener("input", ({ target }) => {
  if (!(target.name in seen)) return;
  unsaved.set(target.name, target.value);
  clearTimeout(timer);
  timer = setTimeout(save, target.type === "radio" ? 0 : 500);
});
form?.addEventListener("change", save);
form?.addEventListener("submit", () => unsaved.clear());
// Another form of the page leads back to it, where texts are restored from their drafts. Answers have none.
document.addEventListener("submit", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));
addEventListener("beforeunload", (event) => {
  if ([...unsaved.keys()].some((name) => !isLeaving || name.startsWith("answer-"))) event.preventDefault();
});

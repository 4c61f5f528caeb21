// Keeps what was typed or chosen in a form until the server has taken it, so that no other form or failure loses it.
// Drafts stay in this tab, belong to one account, end when it signs out in any tab, and never hold a password.

const [PREFIX, SENT, SIGNED_OUT] = ["draft ", "sent drafts", "signed out"];
const MOST_FILE_BYTES = 3 * 2 ** 20; // Browsers give a tab about 5 MiB.
const account = document.querySelector("[name=shown_to]")?.value.split(":")[0];
const [storage, shared] = ["sessionStorage", "localStorage"].map(openStorage);

function openStorage(name) {
  try {
    return window[name];
  } catch {
    return null; // The browser is set to refuse it.
  }
}

const keys = () => Object.keys(storage ?? {}).filter((key) => key.startsWith(PREFIX));
const drop = (key) => storage.removeItem(key);
const lastSent = () => JSON.parse(storage?.getItem(SENT) ?? "null");
const partsOf = (key) => JSON.parse(key.slice(PREFIX.length));

const pathOf = (form) => new URL(form.getAttribute("action") ?? "", location).pathname;

function keyOf(field) {
  const { form, name, type, value, id } = field;
  if (!name || !form?.elements.shown_to || !field.matches("textarea, select, input")) return null;
  if (["hidden", "password", "radio"].includes(type)) return null;
  const which = { checkbox: value, "select-one": id }[type] ?? "";
  return PREFIX + JSON.stringify([account, pathOf(form), form.elements.place?.value ?? "", name, which]);
}

const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);

function servedValueOf(field) {
  if (field.type === "checkbox") return field.defaultChecked;
  return field.options ? (field.querySelector("[selected]") ?? field.options[0])?.value : field.defaultValue;
}

function encoded(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve({ name: file.name, data: reader.result?.split(",")[1] ?? "" });
    reader.readAsDataURL(file);
  });
}

const unsent = new WeakSet();

async function remember(field) {
  const key = keyOf(field);
  if (!key || !storage) return;
  const draft = { served: servedValueOf(field), value: valueOf(field) };
  forget(field);
  if (lastSent()?.keys.includes(key)) drop(SENT); // Whoever types on has stopped the sending, or come back to it.
  if (draft.value === draft.served) return;
  unsent.add(field);
  if (field.files) {
    const files = [...field.files];
    if (files.reduce((sum, file) => sum + file.size, 0) > MOST_FILE_BYTES) return;
    draft.value = await Promise.all(files.map(encoded));
  }
  try {
    if (unsent.has(field)) storage.setItem(key, JSON.stringify(draft));
  } catch {} // The tab's storage is full, and the field still has it.
}

export function forget(field) {
  unsent.delete(field);
  if (keyOf(field)) storage?.removeItem(keyOf(field));
}

export function signOut() {
  keys().forEach(drop);
  shared?.setItem(SIGNED_OUT, Date.now());
}

function followSignOut() {
  const last = shared?.getItem(SIGNED_OUT);
  if (!last || !storage || storage.getItem(SIGNED_OUT) === last) return;
  keys().forEach(drop);
  storage.setItem(SIGNED_OUT, last);
}

// Notes the drafts that a form is sending, for the next page to settle. A field may go with one of its buttons only.
export function send(form, button) {
  const fields = [...form.elements].filter((field) => [undefined, button?.value].includes(field.closest("[data-sent-with]")?.dataset.sentWith));
  fields.forEach((field) => unsent.delete(field));
  const sent = { path: pathOf(form), keys: fields.map(keyOf) };
  // A refusal's page sends the same form again, in hidden fields.
  if ("isAgain" in form.dataset) sent.keys = keys().filter((key) => partsOf(key)[1] === sent.path && partsOf(key)[2] === (form.elements.place?.value ?? ""));
  try {
    storage?.setItem(SENT, JSON.stringify(sent));
  } catch {
    sent.keys.forEach(drop); // The tab's storage is full.
  }
}

// Drops the sent drafts if this page says that they were taken. Returns those that it refuses, and shows again itself.
function settle() {
  const sent = lastSent();
  if (!sent) return [];
  drop(SENT);
  const [{ type, redirectCount, responseStatus }] = performance.getEntriesByType("navigation");
  if (!redirectCount && !(type === "navigate" && location.pathname === sent.path)) return []; // No answer came.
  if (!redirectCount && responseStatus >= 400) return sent.keys;
  if (!document.querySelector("main > .error[role=status]")) sent.keys.forEach(drop);
  return [];
}

// Returns the lines that have a draft for the form that posts to `path`.
export function placesAt(path) {
  return new Set(keys().map(partsOf).filter((parts) => parts[1] === path).map((parts) => parts[2]));
}

function put(field, value) {
  if (field.files) {
    const chosen = new DataTransfer();
    for (const { name, data } of value || []) chosen.items.add(new File([Uint8Array.from(atob(data), (each) => each.charCodeAt(0))], name));
    field.files = chosen.files;
  } else field[field.type === "checkbox" ? "checked" : "value"] = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

function reveal(field) {
  for (let part; (part = field.closest("details:not([open])")); ) part.open = true;
}

function offer(field, text, actions) {
  const note = Object.assign(document.createElement("p"), { className: "hint actions", textContent: text });
  for (const [label, act] of Object.entries(actions)) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "link", textContent: label });
    button.addEventListener("click", () => (act(), note.remove()));
    note.append(button);
  }
  (field.closest(".columns, .inline") ?? field.closest(".field") ?? field).before(note);
  reveal(note);
}

// A draft goes back in its field, unless the page has brought another value for it. Then its owner decides.
export function restore(form) {
  const [fitting, displaced] = [new Map(), new Map()];
  for (const field of form.elements) {
    const draft = keyOf(field) && JSON.parse(storage?.getItem(keyOf(field)) ?? "null");
    if (!draft) continue;
    if (refused.includes(keyOf(field))) {
      if (field.files) forget(field);
      continue;
    }
    const served = servedValueOf(field);
    const beatsExample = "isExample" in form.dataset && draft.served === "" && !field.matches(".code");
    if (draft.value === served) forget(field);
    else (draft.served === served || beatsExample ? fitting : displaced).set(field, draft.value);
  }
  fitting.forEach((value, field) => (put(field, value), reveal(field)));
  if (fitting.size) {
    const clear = () => fitting.forEach((_, field) => put(field, servedValueOf(field)));
    offer([...fitting.keys()][0], "What you entered earlier is kept. It is not sent yet.", { "Clear it": clear });
  }
  if (displaced.size) {
    offer([...displaced.keys()][0], "You had entered something else here, and not sent it.", {
      "Put it back": () => displaced.forEach((value, field) => put(field, value)),
      "Forget it": () => displaced.forEach((_, field) => forget(field)),
    });
  }
}

if (account) keys().filter((key) => partsOf(key)[0] !== account).forEach(drop);
followSignOut();
const refused = settle();
addEventListener("storage", followSignOut);
document.addEventListener("input", ({ target }) => remember(target));

// Keeps what was typed or chosen in a form until that form is sent, so that using another one loses nothing.
// Drafts stay in this tab, belong to one account, and never hold a password.

const PREFIX = "draft ";
const MOST_FILE_BYTES = 3 * 2 ** 20; // Browsers give a tab about 5 MiB.
const account = document.querySelector("[name=shown_to]")?.value.split(":")[0];
const storage = openStorage();

function openStorage() {
  try {
    return sessionStorage;
  } catch {
    return null; // The browser is set to refuse it.
  }
}

const keys = () => Object.keys(storage ?? {}).filter((key) => key.startsWith(PREFIX));
const partsOf = (key) => JSON.parse(key.slice(PREFIX.length));

function keyOf(field) {
  const { form, name, type, value } = field;
  if (!name || !form?.elements.shown_to || !field.matches("textarea, select, input")) return null;
  if (["hidden", "password", "radio"].includes(type)) return null;
  const path = new URL(form.getAttribute("action") ?? "", location).pathname;
  return PREFIX + JSON.stringify([account, path, form.elements.place?.value ?? "", name, type === "checkbox" ? value : ""]);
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

export const forgetAll = () => keys().forEach((key) => storage.removeItem(key));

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

if (account) keys().filter((key) => partsOf(key)[0] !== account).forEach((key) => storage.removeItem(key));
document.addEventListener("input", ({ target }) => remember(target));

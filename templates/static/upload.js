// The server drops a request that is far too large without reading it, so the size is checked here first.

const form = document.getElementById("upload");
const input = form.elements.file;
const sending = document.getElementById("sending");

input.addEventListener("change", () => {
  input.setCustomValidity(input.files[0]?.size > input.dataset.maxBytes ? input.dataset.tooLarge : "");
  input.reportValidity();
});

// Without a sign-in the server takes no large file, and so cannot keep it. It stays in this page until there is one.
const LARGE_BYTES = 7 * 2 ** 20;
const accountOf = (stamp) => stamp?.value.split(":")[0];
const lapsed = Object.assign(document.createElement("p"), { className: "notice error", role: "alert" });
const signIn = Object.assign(document.createElement("a"), { href: "/accounts/login/", target: "_blank" });
signIn.textContent = "Sign in again in a new tab";
lapsed.append("Your sign-in has lapsed. ", signIn, ", then press Upload here. The file stays chosen.");
let isSignedIn = false;

async function sendIfSignedIn() {
  const response = await fetch(location.pathname).catch(() => null);
  const page = response && new DOMParser().parseFromString(await response.text(), "text/html");
  if (isSignedIn) return; // An earlier click has sent it.
  const fresh = page?.getElementById("upload")?.elements;
  if (page && accountOf(fresh?.shown_to) !== accountOf(form.elements.shown_to)) return form.prepend(lapsed);
  if (fresh) form.elements.csrfmiddlewaretoken.value = fresh.csrfmiddlewaretoken.value;
  lapsed.remove();
  isSignedIn = true;
  form.requestSubmit();
}

form.addEventListener("submit", (event) => {
  if (input.files[0]?.size > LARGE_BYTES && !isSignedIn) {
    event.preventDefault();
    return sendIfSignedIn();
  }
  sending.hidden = false;
});
addEventListener("pageshow", () => ((sending.hidden = true), (isSignedIn = false)));

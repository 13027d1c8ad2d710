// The pages work without this. It sends forms in place, and adds the keys and the theme switch.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const element = (id) => document.getElementById(id);

function complain(message) {
  element("toast")?.remove();
  const toast = Object.assign(document.createElement("div"), { id: "toast", className: "toast problem" });
  toast.textContent = element("spoken").textContent = message;
  element("page").append(toast);
}

// Swaps the page for a newer one. Unsent text and the place of the focus carry over.
function show(page, sent, refused) {
  const row = document.activeElement.closest("[data-row]");
  const position = all("[data-row]").indexOf(row);
  const drafts = all("textarea, input[type=text]").filter((field) => field.value !== field.defaultValue);
  element("page").replaceWith(page.getElementById("page"));
  for (const draft of drafts.filter((field) => refused || field.form !== sent)) {
    const selector = `form[action="${CSS.escape(draft.form.getAttribute("action"))}"]`;
    const form = document.querySelector(selector);
    if (form && draft.form === sent) form.elements[draft.name].value = draft.value;
    else if (form) form.replaceWith(draft.form); // It keeps the version that it was begun on.
    else {
      const label = Object.assign(document.createElement("label"), { className: "writing orphan" });
      label.append("Your unsent text. What it belonged to is gone.", draft);
      element("main").firstElementChild.after(label);
    }
    document.querySelector(selector)?.closest("details")?.setAttribute("open", "");
  }
  const rows = all("[data-row]");
  const near = row ? (element(row.id) ?? rows[Math.min(position, rows.length - 1)]) : element(sent.id)?.querySelector("[data-key]");
  (element(element("toast")?.dataset.about) ?? near)?.focus({ preventScroll: true });
  element("spoken").textContent = element("toast")?.firstElementChild.textContent ?? "";
}

async function send(form, body) {
  const response = await fetch(form.action, { method: "POST", body });
  const page = await parse(response);
  if (response.ok) return show(page, form, false);
  const fresh = response.status === 409 && (await fetch(location.href));
  if (fresh?.ok) show(await parse(fresh), form, true);
  const problem = page.getElementById("problem")?.textContent ?? page.body.textContent;
  complain(fresh?.ok ? `${problem} The page now shows the newer list.` : problem);
}

// One request at a time. A second vote waits its turn; anything else sent twice was a double click.
let queue = Promise.resolve();
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "reloads" in form.dataset) return;
  event.preventDefault();
  if (root.ariaBusy && !form.action.endsWith("vote")) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  queue = queue.then(async () => {
    root.ariaBusy = "true";
    await send(form, body).catch(() => complain("The server does not answer. Is `expel serve` still running?"));
    root.ariaBusy = null;
  });
});

document.addEventListener("reset", ({ target }) => {
  target.closest("details")?.removeAttribute("open");
  target.closest("[data-row]")?.focus();
});

document.addEventListener("click", (event) => {
  if (event.target.matches(".editor summary")) {
    event.preventDefault();
    event.target.parentElement.open = true;
    const text = event.target.parentElement.querySelector("textarea");
    text.focus();
    text.selectionStart = text.value.length;
  } else if (event.target.id === "theme") {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const command = event.ctrlKey || event.metaKey;
  if (target.matches("input, textarea, select")) {
    if (key === "Enter" && command) target.form?.requestSubmit();
    if (key === "Escape") target.closest("details") ? target.form.reset() : target.blur();
    return;
  }
  if (command || event.altKey) return;
  if (key === "Escape") return element("toast")?.remove();
  const rows = all("[data-row]");
  const row = target.closest("[data-row]");
  if (key === "j" || key === "k") return rows[row ? rows.indexOf(row) + (key === "j" ? 1 : -1) : 0]?.focus();
  const wanted = key === "Enter" && target === row ? "o" : key;
  const control = all("[data-key]").find((c) => c.dataset.key === wanted && [row, null].includes(c.closest("[data-row]")));
  if (!control) return;
  event.preventDefault();
  control.matches("input, textarea") ? control.focus() : control.click();
});

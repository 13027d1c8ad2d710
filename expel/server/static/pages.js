// The pages work without this. It sends forms in place, keeps drafts and the reader's place, and adds the keys.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

const DOUBLE_PRESS_MS = 400;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const element = (id) => document.getElementById(id);
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const address = () => element("page").dataset.address;

function complain(message) {
  element("toast")?.remove();
  element("page").append(create("div", { id: "toast", className: "toast problem", textContent: message }));
  element("spoken").textContent = message;
}

// Unsent text lasts as long as the tab. Each draft goes by its form's action, and keeps the version that it began on.
const drafts = JSON.parse(sessionStorage.drafts ?? "{}");
const actionOf = (form) => form.getAttribute("action");
function setDraft(action, draft) {
  drafts[action] = draft;
  sessionStorage.drafts = JSON.stringify(drafts);
}

function showDrafts() {
  for (const [action, draft] of Object.entries(drafts).filter(([, draft]) => draft)) {
    const form = all("form").find((form) => actionOf(form) === action);
    if (form) {
      form.elements[draft.name].value = draft.text;
      if (form.elements.seen) draft.seen = form.elements.seen.value = draft.seen ?? form.elements.seen.value;
      const button = draft.refused && form.querySelector("[data-when-refused]");
      if (button) button.textContent = button.dataset.whenRefused;
      form.closest("details")?.setAttribute("open", "");
    } else if (draft.page === address()) {
      const note = create("label", { className: "writing orphan", textContent: "Your unsent text. What it belonged to is gone." });
      const onclick = () => (setDraft(action, undefined), note.remove());
      note.append(create("textarea", { value: draft.text, readOnly: true }), create("button", { textContent: "Discard", onclick }));
      element("main").querySelector("header").after(note);
    }
  }
}

document.addEventListener("input", ({ target: { form, name, value, defaultValue, type } }) => {
  if (form?.method !== "post" || !["text", "textarea"].includes(type)) return;
  const draft = { ...drafts[actionOf(form)], name, text: value, seen: form.elements.seen?.value, page: address() };
  setDraft(actionOf(form), value === defaultValue ? undefined : draft);
});

document.addEventListener("reset", ({ target }) => {
  setDraft(actionOf(target), undefined);
  target.closest("details")?.removeAttribute("open");
  target.closest("[data-row]")?.focus();
});

// Swaps the page for a newer one. The focus stays on its row or its field.
function show(page, sent) {
  const [focused, rows] = [document.activeElement, all("[data-row]")];
  const row = focused.closest("[data-row]") ?? sent.closest("[data-row]");
  const typing = focused.matches("textarea, input") && focused.form && actionOf(focused.form);
  element("page").replaceWith(page.getElementById("page"));
  document.title = page.title;
  history.replaceState(null, "", address());
  showDrafts();
  const field = all("form").find((form) => actionOf(form) === typing)?.querySelector("textarea, input[type=text]");
  const near = row && (element(row.id) ?? all("[data-row]").slice(0, rows.indexOf(row) + 1).pop());
  (element(element("toast")?.dataset.about) ?? (field?.checkVisibility() ? field : near))?.focus({ preventScroll: true });
  element("spoken").textContent = element("toast")?.firstElementChild.textContent ?? "";
  if (document.querySelector(".docked")) scrollTo(0, 0);
}

async function send(form, body) {
  const action = actionOf(form);
  const draft = drafts[action];
  const response = await fetch(action, { method: "POST", body }).catch(() => null);
  if (!response) return complain("The server does not answer. Is `expel serve` still running?");
  const page = await parse(response);
  if (response.ok) {
    if (drafts[action] === draft) setDraft(action, undefined);
    return show(page, form);
  }
  const fresh = response.status === 409 && (await fetch(address()).catch(() => null));
  if (fresh?.ok) {
    if (draft) setDraft(action, { ...drafts[action], seen: undefined, refused: true });
    show(await parse(fresh), form);
  }
  const problem = page.getElementById("problem")?.textContent ?? page.body.textContent;
  complain(fresh?.ok ? `${problem} The page now shows the newer state.` : problem);
}

// A reply can move the rows between the two halves of a double click. So the page takes no pointer until that time has
// passed, and a key that sent a form does not act again so soon, nor while it is held. Only votes may be repeated.
let [queue, waiting, press] = [Promise.resolve(), 0, {}];
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "reloads" in form.dataset) return;
  event.preventDefault();
  press.sent = actionOf(form);
  if (waiting && !press.sent.endsWith("vote")) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const pause = new Promise((resolve) => setTimeout(resolve, DOUBLE_PRESS_MS));
  root.ariaBusy = "true";
  waiting += 1;
  const sending = (queue = queue.then(() => send(form, body)).catch(reportError).then(() => (waiting -= 1)));
  Promise.all([sending, pause]).then(() => sending === queue && (root.ariaBusy = null));
});
document.addEventListener("mousedown", (event) => root.ariaBusy && event.preventDefault());

function isRepeated({ key, repeat, timeStamp }) {
  const soon = timeStamp - press.time < DOUBLE_PRESS_MS && !press.sent?.endsWith("vote");
  if (press.sent && press.key === key && (repeat || soon)) return true;
  press = { key, time: timeStamp };
}

// A list remembers its filter, its page and the row that was opened, and the links back to it lead there.
document.addEventListener("DOMContentLoaded", () => {
  showDrafts();
  for (const link of document.querySelector(".crumb") ? all(".crumb a, .bar [aria-current]") : [])
    link.href = sessionStorage[link.pathname] ?? link.href;
  if (address()) sessionStorage[location.pathname] = address();
  element(decodeURIComponent(location.hash.slice(1)))?.focus({ preventScroll: true });
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

document.addEventListener("click", (event) => {
  const row = event.target.closest("a")?.closest("[data-row]");
  if (row) history.replaceState(null, "", (sessionStorage[location.pathname] = `${address()}#${row.id}`));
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
  if (isRepeated(event)) return event.preventDefault();
  const { key, target } = event;
  const command = event.ctrlKey || event.metaKey;
  if (target.matches("input, textarea, select")) {
    if (key === "Enter" && command) target.form?.requestSubmit();
    if (key === "Enter" && command && target.form?.matches(".verdict")) target.blur(); // The next key gives the verdict.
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

// The pages work without this. It sends forms in place, keeps drafts and the reader's place, and adds the keys.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

const FIELDS = "textarea, input[type=text]";
const PLACES = "[data-row], [data-place]";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const element = (id) => document.getElementById(id);
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const address = () => element("page").dataset.address;
const actionOf = (form) => form.getAttribute("action");
const formFor = (action) => all("form").find((form) => actionOf(form) === action);
const bottomOf = (one) => one.offsetTop + one.offsetHeight;
const post = (action, body) => fetch(action, { method: "POST", body }).catch(() => null);
const fieldsOf = (form, submitter) => new URLSearchParams(new FormData(form, submitter));

function complain(message) {
  element("notice").replaceChildren(create("div", { id: "toast", className: "toast problem", textContent: message }));
  element("spoken").textContent = message;
}

function typeIn(field) {
  field.focus({ preventScroll: true });
  field.selectionStart = field.value.length;
}

// Unsent text lasts as long as the tab. Each draft goes by its form's action, and keeps the version that it began on.
const drafts = JSON.parse(sessionStorage.unsent ?? "{}");
function setDraft(action, draft) {
  drafts[action] = draft;
  sessionStorage.unsent = JSON.stringify(drafts);
}

function showDrafts() {
  for (const [action, draft] of Object.entries(drafts).filter(([, draft]) => draft)) {
    const form = formFor(action);
    if (form) {
      for (const [name, text] of Object.entries(draft.texts)) form.elements[name].value = text;
      if (form.elements.seen && draft.seen) form.elements.seen.value = draft.seen;
      if (form.elements.over) form.elements.over.hidden = !draft.refused;
      for (const name in draft.texts) form.elements[name].closest("details")?.setAttribute("open", "");
      form.closest("details")?.setAttribute("open", "");
    } else if (draft.page === address()) {
      const note = create("label", { className: "writing orphan", textContent: "Your unsent text. What it belonged to is gone." });
      const onclick = () => (setDraft(action, undefined), note.remove());
      const value = Object.values(draft.texts).join("\n");
      note.append(create("textarea", { value }), create("button", { textContent: "Discard", onclick }));
      element("main").querySelector("header").after(note);
    }
  }
}

document.addEventListener("input", ({ target: { form } }) => {
  if (form?.method !== "post" || "reloads" in form.dataset) return;
  const changed = all(FIELDS, form).filter((field) => field.value !== field.defaultValue || "asks" in form.dataset);
  const texts = Object.fromEntries(changed.map(({ name, value }) => [name, value]));
  const draft = { ...drafts[actionOf(form)], texts, seen: form.elements.seen?.value, page: address() };
  setDraft(actionOf(form), changed.length ? draft : undefined);
  preview(form);
});

document.addEventListener("reset", ({ target }) => {
  if (drafts[actionOf(target)]?.refused) target.elements.seen.value = target.elements.over.value;
  if (target.elements.over) target.elements.over.hidden = true;
  setDraft(actionOf(target), undefined);
  target.closest("details")?.removeAttribute("open");
  target.closest("[data-row]")?.focus();
});

// Shows where the trigger in an editor fires. One request runs at a time, and the last one has the latest text.
async function preview(form) {
  const box = form?.querySelector("[data-preview]");
  if (!box?.checkVisibility() || box.ariaBusy) return;
  box.ariaBusy = "true";
  for (let asked; asked !== (asked = String(fieldsOf(form))); ) {
    const response = await post(box.dataset.preview, fieldsOf(form));
    box.replaceChildren(...(response?.ok ? (await parse(response)).body.childNodes : ["There is no preview."]));
  }
  box.ariaBusy = null;
}
document.addEventListener("toggle", ({ target }) => preview(target.closest("form") ?? target.querySelector("form")), true);

// A row that an action took away leaves a marker of its size, so that a second click or key finds no neighbour there.
function markerFor(row, height) {
  const words = element("toast")?.firstElementChild?.textContent ?? "This is gone.";
  const marker = create(row.localName, { className: "gone", tabIndex: -1 });
  marker.append(row.matches("tr") ? create("td", { colSpan: row.cells.length, textContent: words }) : words);
  marker.toggleAttribute("data-row", row.matches("[data-row]"));
  marker.dataset.place = row.id;
  marker.style.height = `${height}px`;
  return marker;
}

// Puts the new page's rows in the order of the old list, and the row that was acted on where it was on the screen.
function keepPlaces(acted, { top, height }, listTop) {
  const old = [...acted.parentElement.children];
  const now = old.map((row) => element(row.dataset.place || row.id) ?? (row === acted ? markerFor(row, height) : row.matches(".gone") && row));
  const [rows, held] = [now.filter(Boolean), now[old.indexOf(acted)]];
  const first = all(PLACES).find((row) => rows.includes(row));
  if (first) {
    const spot = document.createComment("");
    first.before(spot);
    spot.replaceWith(...rows);
  } else {
    const [list, above] = [acted.closest(".card"), all("main > *").findLast((one, n) => !n || bottomOf(one) <= listTop)];
    acted.parentElement.replaceChildren(...rows);
    above.after(list);
  }
  const [list, scroll] = [held.closest(".card"), scrollY + held.getBoundingClientRect().top - top];
  if (scroll < 0) list.style.marginTop = `${list.offsetTop - bottomOf(list.previousElementSibling) - scroll}px`;
  element("page").style.minHeight = `${Math.max(0, scroll) + innerHeight}px`;
  scrollBy(0, held.getBoundingClientRect().top - top);
  return held;
}

// Swaps the page for a newer one. The focus stays on its row or its field.
function show(page, { place, clicked }) {
  const focused = document.activeElement;
  const acted = place && element(place);
  const [box, listTop] = [acted?.getBoundingClientRect(), acted?.closest(".card").offsetTop];
  const row = focused.closest("[data-row]") ?? acted;
  const form = focused.matches(FIELDS) && focused.form;
  element("page").replaceWith(page.getElementById("page"));
  document.title = page.title;
  history.replaceState(null, "", address());
  const heir = form && (formFor(actionOf(form)) ?? (form.id && element(form.id)));
  if (heir && actionOf(heir) !== actionOf(form)) {
    // What is typed while a verdict is being saved goes on in the next attempt's box.
    setDraft(actionOf(heir), drafts[actionOf(form)]);
    setDraft(actionOf(form), undefined);
  }
  showDrafts();
  const held = acted && (clicked || !element(place)) ? keepPlaces(acted, box, listTop) : null;
  const field = form && (heir ? heir.elements[focused.name] : document.querySelector(".orphan textarea"));
  if (field?.checkVisibility?.()) typeIn(field);
  else {
    const about = !(row && row !== acted) && element(element("toast")?.dataset.about);
    (about || (row && element(row.dataset.place || row.id)) || held)?.focus({ preventScroll: Boolean(held) });
  }
  element("spoken").textContent = element("toast")?.firstElementChild.textContent ?? "";
  if (document.querySelector(".docked")) scrollTo(0, 0);
  else if (element("notice").closest("main")) element("toast")?.scrollIntoView({ block: "nearest" });
}

// Takes what was sent out of a draft, and keeps what was typed since.
function markSent(action, sent) {
  const draft = drafts[action];
  if (draft === sent) return setDraft(action, undefined);
  if (action.endsWith("/edit") || !draft) return;
  const rest = ([name, text]) => [name, text.replace(text.startsWith(sent?.texts[name]) ? sent.texts[name] : "", "")];
  setDraft(action, { ...draft, texts: Object.fromEntries(Object.entries(draft.texts).map(rest)) });
}

async function send(sending) {
  const { action, body, draft, asks } = sending;
  const response = await post(action, body);
  if (!response) return complain("The server does not answer. Is `expel serve` still running?");
  const page = await parse(response);
  if (response.ok) {
    if (!asks) markSent(action, draft);
    return show(page, sending);
  }
  const fresh = response.status === 409 && (await fetch(address()).catch(() => null));
  if (fresh?.ok) {
    if (drafts[action]) setDraft(action, { ...drafts[action], refused: true });
    show(await parse(fresh), sending);
  }
  const problem = page.getElementById("problem")?.textContent ?? page.body.textContent;
  complain(fresh?.ok ? `${problem} The page now shows the newer state.` : problem);
}

// Forms are sent in turn. Each names its object and the version that was shown, so the server refuses one that came
// too late. A form that is already on its way is not sent again, unless it is a vote.
const pending = new Set();
let [queue, click] = [Promise.resolve(), {}];
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "reloads" in form.dataset) return;
  event.preventDefault();
  const [action, body] = [actionOf(form), fieldsOf(form, event.submitter)];
  const name = action.endsWith("vote") && form.closest(".votes") ? Symbol() : `${action} ${body}`;
  if (pending.has(name)) return;
  pending.add(name);
  root.ariaBusy = "true";
  element("toast")?.setAttribute("inert", ""); // Its Undo is for an older action.
  const clicked = click.button === event.submitter && click.byPointer;
  const sending = { action, body, clicked, place: form.closest(PLACES)?.id, draft: drafts[action], asks: "asks" in form.dataset };
  queue = queue.then(() => send(sending)).catch(reportError).then(() => {
    pending.delete(name);
    if (!pending.size) root.ariaBusy = null;
  });
});

// The second half of a double click neither moves the focus nor presses anything, unless it repeats a vote.
const isEcho = ({ detail, target }) => detail > 1 && click.acted && !(click.vote && click.vote === target.closest(".vote")?.title);
document.addEventListener("mousedown", (event) => isEcho(event) && event.preventDefault());

// A list remembers its filter, its page and the row that was opened, and the links back to it lead there.
document.addEventListener("DOMContentLoaded", () => {
  showDrafts();
  for (const link of document.querySelector(".crumb") ? all(".crumb a, .bar [aria-current]") : [])
    link.href = sessionStorage[link.pathname] ?? link.href;
  if (address()) sessionStorage[location.pathname] = address();
  element(decodeURIComponent(location.hash.slice(1)))?.focus({ preventScroll: true });
  if (sessionStorage.typing === location.pathname && element("verdict")) typeIn(element("verdict").elements.feedback);
  for (const form of all("form[data-asks]")) if (drafts[actionOf(form)] && form.checkValidity()) form.requestSubmit();
});
addEventListener("pagehide", () => (sessionStorage.typing = document.activeElement.matches("textarea") && location.pathname));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

document.addEventListener("click", (event) => {
  const { target, detail } = event;
  if (isEcho(event)) return event.preventDefault();
  const button = target.closest("button, .editor > summary");
  click = { button, acted: Boolean(button), byPointer: detail > 0, vote: target.closest(".vote")?.title };
  const row = target.closest("a")?.closest("[data-row]");
  if (row) history.replaceState(null, "", (sessionStorage[location.pathname] = `${address()}#${row.id}`));
  if (target.matches(".editor > summary")) {
    event.preventDefault();
    target.parentElement.open = true;
    typeIn(target.parentElement.querySelector("textarea"));
    document.activeElement.scrollIntoView({ block: "nearest" });
  } else if (target.id === "theme") {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target, repeat } = event;
  const command = event.ctrlKey || event.metaKey;
  if (repeat && key === "Enter" && (command || !target.matches("textarea"))) return event.preventDefault();
  if (target.matches("input, textarea, select")) {
    if (key === "Enter" && command) target.form?.requestSubmit();
    if (key === "Enter" && command && target.form?.matches(".verdict")) target.blur(); // The next key gives the verdict.
    if (key === "Escape") target.closest("details") ? target.form.reset() : target.blur();
    return;
  }
  if (command || event.altKey || document.readyState === "loading") return;
  const row = target.closest("[data-row]");
  const editor = row?.querySelector(".editor[open] form") ?? document.querySelector(".editor[open] form");
  if (editor && key.length === 1 && !(key === " " && target.matches("button, summary"))) {
    // While an editor is open, text goes into it, wherever a stray click left the focus.
    typeIn(editor.elements.text);
    return editor.elements.text.scrollIntoView({ block: "nearest" });
  }
  if (key === "Escape") return editor?.contains(target) ? editor.reset() : element("toast")?.remove();
  const rows = all("[data-row]");
  if (key === "j" || key === "k") {
    const ahead = key === "j" || !row ? rows.slice(rows.indexOf(row) + 1) : rows.slice(0, rows.indexOf(row)).reverse();
    return ahead.find((one) => !one.matches(".gone"))?.focus();
  }
  const wanted = key === "Enter" && target === row ? "o" : key;
  const usable = (one) => one.dataset.key === wanted && !one.closest("[inert]") && [row, null].includes(one.closest("[data-row]"));
  const control = all("[data-key]").find(usable);
  if (!control) return;
  event.preventDefault();
  if (!repeat) control.matches("input, textarea") ? control.focus() : control.click();
});

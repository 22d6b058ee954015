// Makes Back, Forward and a reload show each form as it was left.
//
// No page may be cached, so the browser fetches it anew, and cannot return to one that answered a
// form. This keeps a draft for each entry of the tab's history. A draft may hold an applicant's
// inputs, so it is encrypted with the sign-in's key: once that has ended, no tab can read it.

const DRAFT_KEY = document.body.dataset.draftKey;
const ANSWERS_FORM = "answersForm" in document.body.dataset;
const DRAFT_PREFIX = "cssvm-draft-";
const LAST_SENT = "cssvm-last-sent";
const IV_BYTES = 12;
// A browser restores a chosen file by itself.
const FIELDS = "select, textarea, input:not([type=hidden], [type=file], [type=password])";
// Their rows depend on what was sent, so the page that is fetched anew may have fewer.
const GROWING_TABLES = "[data-grows]";

const entry = history.state?.entry ?? `${DRAFT_PREFIX}${Date.now()}-${Math.random()}`;
const all = (selector) => [...document.querySelectorAll(selector)];

function markEntry(address = location.href) {
  history.replaceState({ entry }, "", address);
}

// From now on the history holds the address of the form's own page, which can be fetched again.
function forgetPost() {
  const address = new URL(document.referrer || location.href);
  address.searchParams.delete("done");
  markEntry(address);
}

// The values in its query are left out, since they may count what has happened meanwhile.
function formName(form) {
  return `${form.getAttribute("method")} ${form.getAttribute("action")}`.replace(/=[^&]*/g, "");
}

// A field that is named by its place may come to mean another feature, so its label counts too.
function fieldName(field) {
  const label = field.getAttribute("aria-label") ?? field.labels[0]?.textContent;
  return JSON.stringify([formName(field.form), field.name, label]);
}

function readFields() {
  const states = all(`main form :is(${FIELDS})`).map((field) => [
    fieldName(field),
    { value: field.value, checked: field.checked, isShown: !field.closest("details:not([open])") },
  ]);
  return Object.fromEntries(states);
}

function fillFields(states) {
  for (const field of all(`main form :is(${FIELDS})`)) {
    const state = states[fieldName(field)];
    if (!state) continue;
    if (["checkbox", "radio"].includes(field.type)) field.checked = state.checked;
    else field.value = state.value;
    if (state.isShown) field.closest("details")?.setAttribute("open", "");
  }
}

const asText = (bytes) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
const asBytes = (text) => Uint8Array.from(text, (character) => character.charCodeAt(0));

async function encrypt(key, draft) {
  const iv = crypto.getRandomValues(new Uint8Array(IV_BYTES));
  const plain = new TextEncoder().encode(JSON.stringify(draft));
  return asText(iv) + asText(new Uint8Array(await crypto.subtle.encrypt({ name: "AES-GCM", iv }, key, plain)));
}

async function decrypt(key, text) {
  const iv = asBytes(text.slice(0, IV_BYTES));
  const plain = await crypto.subtle.decrypt({ name: "AES-GCM", iv }, key, asBytes(text.slice(IV_BYTES)));
  return JSON.parse(new TextDecoder().decode(plain));
}

// When the tab's storage is full, the oldest drafts make way.
function store(text) {
  try {
    sessionStorage.setItem(entry, text);
  } catch {
    const [oldest] = Object.keys(sessionStorage).filter((name) => name.startsWith(DRAFT_PREFIX)).sort();
    if (!oldest) return;
    sessionStorage.removeItem(oldest);
    store(text);
  }
}

// Returns the tables that later drafts of this entry must carry, if any.
async function restoreDraft(key) {
  if (ANSWERS_FORM) return all(GROWING_TABLES).map((table) => table.innerHTML);
  const stored = sessionStorage.getItem(entry);
  // The draft of an earlier sign-in does not decrypt.
  const draft = stored && (await decrypt(await key, stored).catch(() => null));
  if (!draft) return null;
  if (draft.tables) all(GROWING_TABLES).forEach((table, place) => (table.innerHTML = draft.tables[place]));
  fillFields(draft.fields);
  return draft.tables;
}

function keepDraft() {
  const key = crypto.subtle.importKey("raw", asBytes(atob(DRAFT_KEY)), "AES-GCM", false, ["encrypt", "decrypt"]);
  const restored = restoreDraft(key);
  let saves = 0;
  async function save() {
    saves += 1;
    const own = saves;
    const tables = await restored;
    const text = await encrypt(await key, { tables, fields: readFields() });
    if (own === saves) store(text); // an earlier one must not finish last
  }
  document.addEventListener("input", save);
  if (ANSWERS_FORM) save();
}

// Sending the last form again unchanged is a repeat, so that one gets its old key back.
// Any other needs a new key: a later form may have undone it, as cancelling undoes a training.
function setFormKeys() {
  const last = JSON.parse(sessionStorage.getItem(LAST_SENT));
  for (const field of all("[name=form_key]")) {
    const wasLast = last?.entry === entry && last.form === formName(field.form);
    field.value = wasLast ? last.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  }
}

function rememberSent({ target: form }) {
  const key = form.elements.form_key?.value;
  if (key) sessionStorage.setItem(LAST_SENT, JSON.stringify({ entry, form: formName(form), key }));
}

function followHistory() {
  if (ANSWERS_FORM) forgetPost();
  else markEntry();
  addEventListener("hashchange", () => markEntry());
  setFormKeys();
  addEventListener("pageshow", (event) => event.persisted && setFormKeys());
  addEventListener("submit", rememberSent);
  // Browsers encrypt only on HTTPS and on this machine.
  if (DRAFT_KEY && isSecureContext) keepDraft();
}

// A form that is still on the screen is kept, even if another tab has signed out meanwhile.
function renewVisit({ target: form }) {
  const current = document.cookie.match(/(?:^|; )cssvm_visit=([^;]+)/);
  if (current && form.elements.visit) form.elements.visit.value = current[1];
}

addEventListener("submit", renewVisit);

// A page that offers to send a form again may hold its only copy, so a reload must still post.
if (document.getElementById("kept")) addEventListener("submit", forgetPost);
else followHistory();

// This script keeps drafts of forms, asks their questions and shows upload progress. It builds on portal.js.
"use strict";

const DOUBLE_TAP_MS = 600;
const DOUBLE_TAP_PIXELS = 40;
const DOUBLE_CLICK_MS = 10_000;

const fieldOf = (form, name) => form.querySelector(`input[name="${name}"]`);

// Drafts are in the tab's session storage, so they last through a reload and end with the tab.

function draftName(form) {
  return JSON.stringify([document.body.dataset.user, form.getAttribute("action"), fieldOf(form, "do")?.value]);
}

function readDraft(form) {
  return JSON.parse(sessionStorage.getItem(draftName(form))) ?? {};
}

function draftEntry(field) {
  return field.type === "checkbox" ? `${field.name}=${field.value}` : field.name;
}

function addToDraft(field) {
  const value = field.type === "checkbox" ? field.checked : field.value;
  sessionStorage.setItem(draftName(field.form), JSON.stringify({ ...readDraft(field.form), [draftEntry(field)]: value }));
}

function restoreDraft(form) {
  const draft = readDraft(form);
  let hasChanged = false;
  for (const field of form.elements) {
    const property = field.type === "checkbox" ? "checked" : "value";
    const saved = draft[draftEntry(field)];
    if (saved === undefined || saved === field[property]) continue;
    field[property] = saved;
    hasChanged ||= field.type !== "hidden";
  }
  if (!hasChanged) return;
  form.prepend(document.getElementById("restored").content.cloneNode(true));
  form.closest("details")?.setAttribute("open", "");
}

function dropDraft(form) {
  sessionStorage.removeItem(draftName(form));
  form.querySelector(".restored")?.remove();
}

/** Drops the draft of the form that has led to this page, unless the form is still to be sent. */
function dropSentDraft() {
  const sent = sessionStorage.getItem("sent");
  if (sent && !("isUnfinished" in document.body.dataset)) sessionStorage.removeItem(sent);
  sessionStorage.removeItem("sent");
}

/** Gives all forms the CSRF token of the present sign-in. Returns false, and shows why, if this user has none. */
async function renewToken() {
  const response = await fetch(document.body.dataset.address, { headers: SCRIPT_HEADERS }).catch(() => null);
  const html = (await response?.text().catch(() => "")) ?? "";
  const page = parse(html);
  const token = fieldOf(page, "key");
  if (!token || response.status === 401) {
    showError(html);
    return false;
  }
  // If somebody else has signed in, the old token stays, and the head refuses the form.
  if (page.body.dataset.user === document.body.dataset.user) {
    for (const field of document.querySelectorAll('input[name="key"]')) field.value = token.value;
  }
  return true;
}

function upload(form, content, bar) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.upload.onprogress = ({ loaded, total }) => Object.assign(bar, { max: total, value: loaded });
    request.onloadend = () => resolve(request);
    request.open("POST", form.getAttribute("action"));
    for (const [name, value] of Object.entries(SCRIPT_HEADERS)) request.setRequestHeader(name, value);
    request.send(content);
  });
}

async function sendWithProgress(form, submitter) {
  const bar = form.querySelector("progress");
  if (!bar.hidden) return;
  bar.hidden = false;
  // If the answer is lost and the page is loaded again, the draft is sent with the same key.
  addToDraft(fieldOf(form, "once"));
  const content = new FormData(form, submitter);
  if (await renewToken()) {
    content.set("key", fieldOf(form, "key").value);
    const request = await upload(form, content, bar);
    if (request.status === 204) {
      dropDraft(form);
      nextEvent(window, "pagehide").then(() => {
        form.reset();
        bar.hidden = true;
      });
      return location.assign(request.getResponseHeader("Location"));
    }
    showError(request.responseText);
  }
  bar.hidden = true;
  document.getElementById("notices").focus();
}

/** Stores the theme or the language. A theme needs no new page, so the chosen files stay too. */
async function setPreference(button) {
  const form = document.querySelector("footer form");
  const body = new URLSearchParams(new FormData(form));
  body.delete("once");
  body.set(button.name, button.value);
  if (button.name === "theme") {
    document.documentElement.dataset.theme = button.value;
    for (const other of button.parentElement.children) other.ariaPressed = String(other === button);
  }
  const options = { method: "POST", body, headers: SCRIPT_HEADERS, keepalive: true };
  const response = await fetch(form.getAttribute("action"), options).catch(() => null);
  if (!response?.ok) {
    showError((await response?.text()) ?? "");
  } else if (button.name === "language") {
    location.replace(document.body.dataset.address);
  }
}

/** Asks a form's question, if it has one. Returns whether the form may be sent. */
function isConfirmed(form) {
  const question = fieldOf(form, "ask");
  if (!question) return true;
  if (!confirm(question.value)) return false;
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "confirmed", value: "yes" }));
  return true;
}

/** Ignores the second tap of a double tap, which would land on whatever the next page has in that place. */
function ignoreSecondTap(event) {
  if (event.pointerType !== "touch" || !event.target.closest("a, button")) return;
  const tap = { at: Date.now(), x: event.clientX, y: event.clientY, page: document.body.dataset.pageKey };
  const last = JSON.parse(sessionStorage.getItem("tap"));
  sessionStorage.setItem("tap", JSON.stringify(tap));
  if (!last || last.page === tap.page) return;
  if (tap.at - last.at < DOUBLE_TAP_MS && Math.hypot(tap.x - last.x, tap.y - last.y) < DOUBLE_TAP_PIXELS) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function onSubmit(event) {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  if (submitter?.closest("footer")) {
    event.preventDefault();
    return setPreference(submitter);
  }
  if (form.querySelector("progress")) {
    event.preventDefault();
    return sendWithProgress(form, submitter);
  }
  const isAnswer = submitter?.name === "confirmed";
  if (event.timeStamp - form.sentAt < DOUBLE_CLICK_MS || !(isAnswer || isConfirmed(form))) return event.preventDefault();
  form.sentAt = event.timeStamp;
  sessionStorage.setItem("sent", draftName(form));
  if (fieldOf(form, "do")?.value === "sign-out") sessionStorage.clear();
}

document.addEventListener("input", ({ target: field }) => {
  // A box that must be ticked is a consent, which is given anew each time.
  const isConsent = field.type === "checkbox" && field.required;
  if (field.form?.getAttribute("method") === "post" && field.type !== "file" && !isConsent) addToDraft(field);
});
document.addEventListener("reset", (event) => dropDraft(event.target));
document.addEventListener("submit", onSubmit);
document.addEventListener("click", ignoreSecondTap, { capture: true });
dropSentDraft();
document.querySelectorAll("main form[method=post]").forEach(restoreDraft);

// This script adds live updates and a job's output. Everything else works without it.
"use strict";

const REFRESH_MS = 3000;
const OUTPUT_CHARS_MAX = 200_000;
const SCRIPT_HEADERS = { "Turno-Script": document.body.dataset.pageKey };

const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const nextEvent = (target, event) => new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));

async function untilVisible() {
  while (document.hidden) await nextEvent(document, "visibilitychange");
}

/** Shows the problem in an error page from the head, or else says that the head does not answer. */
function showError(html) {
  const offline = Object.assign(document.createElement("div"), { className: "notice bad", role: "alert" });
  offline.textContent = document.body.dataset.offline;
  const notice = parse(html).querySelector("#notices .bad") ?? offline;
  document.getElementById("notices").replaceChildren(notice);
  return notice;
}

/** Replaces a part of the page, keeping what is expanded, scrolled and in focus. */
function replacePart(part, fresh) {
  const controls = "a, button, summary, [tabindex]";
  const folds = "details";
  const tables = ".table";
  const all = (selector) => [...part.querySelectorAll(selector)];
  const focus = all(controls).indexOf(document.activeElement);
  const focusedText = document.activeElement.textContent;
  const open = all(folds).map((fold) => fold.open);
  const scrolled = all(tables).map((table) => table.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  all(folds).forEach((fold, position) => (fold.open = open[position] ?? false));
  all(tables).forEach((table, position) => (table.scrollLeft = scrolled[position] ?? 0));
  // Another button may have taken the place of the one that had the focus, and must not get its key press.
  const again = all(controls)[focus];
  if (again && (again.tagName !== "BUTTON" || again.textContent === focusedText)) again.focus({ preventScroll: true });
}

/** Reloads the page's data-live parts from `source`, until the page no longer asks for that. */
async function keepLive(source) {
  const toggle = document.getElementById("live");
  const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part, part.innerHTML]));
  toggle.hidden = false;
  toggle.onclick = () => (toggle.ariaPressed = String(toggle.ariaPressed !== "true"));
  let errorNotice = null;
  for (let wait = document.querySelector("[data-late]") ? 0 : REFRESH_MS; source; wait = REFRESH_MS) {
    await pause(wait);
    await untilVisible();
    if (toggle.ariaPressed !== "true") continue;
    const response = await fetch(source, { headers: SCRIPT_HEADERS }).catch(() => null);
    const html = (await response?.text().catch(() => "")) ?? "";
    // The user may no longer see this page, so what it shows must not stay as if it were current.
    if (response?.status === 403) return location.replace(source);
    if (!response?.ok || !html) {
      errorNotice ??= showError(html);
      continue;
    }
    errorNotice?.remove();
    errorNotice = null;
    const page = parse(html);
    const selection = getSelection();
    let isBehind = false;
    for (const [part, before] of shown) {
      const fresh = page.getElementById(part.id);
      if (!fresh || fresh.innerHTML === before) continue;
      if (part.matches(":active") || (!selection.isCollapsed && selection.containsNode(part, true))) {
        isBehind = true;
        continue;
      }
      shown.set(part, fresh.innerHTML);
      replacePart(part, fresh);
    }
    if (!isBehind) source = page.body.dataset.refresh;
  }
  toggle.hidden = true;
}

/** Returns text as a terminal would show it: without escape sequences, and with only the last state of a redrawn line. */
function asTerminalText(text) {
  const bare = text.replace(/\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))/g, "");
  return bare.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

async function readOutput(box, signal) {
  const response = await fetch(`${box.dataset.output}&follow=true&tail_bytes=${OUTPUT_CHARS_MAX}`, { headers: SCRIPT_HEADERS, signal });
  if (!response.ok) {
    box.dataset.empty = parse(await response.text()).querySelector("#notices .cause")?.textContent ?? box.dataset.empty;
    if (response.status >= 500 || response.status === 429) throw new Error("the failure may be temporary");
    return;
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  let isDrawn = true;
  const draw = () => {
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
    box.textContent = asTerminalText(text);
    if (isAtEnd) box.scrollTop = box.scrollHeight;
    isDrawn = true;
  };
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    text = (text + chunk.value).slice(-OUTPUT_CHARS_MAX);
    if (isDrawn) setTimeout(draw, 100);
    isDrawn = false;
  }
}

/** Follows a job's output. A hidden tab disconnects, because a browser opens only six connections to one head. */
async function followOutput(box) {
  for (;;) {
    await untilVisible();
    const stop = new AbortController();
    document.addEventListener("visibilitychange", () => stop.abort(), { signal: stop.signal });
    const isComplete = await readOutput(box, stop.signal).then(() => true, () => false);
    stop.abort();
    await pause(isComplete ? 2 * REFRESH_MS : REFRESH_MS);
    // A job that was requeued runs again.
    if (isComplete && !document.querySelector("#state [data-is-live]")) return;
  }
}

if (document.body.dataset.refresh) keepLive(document.body.dataset.refresh);
document.querySelectorAll("[data-output]").forEach(followOutput);
// Screen readers pass over what a page has from the start, unless the focus goes there.
if (document.querySelector("#notices .notice")) document.getElementById("notices").focus();

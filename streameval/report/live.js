// Keeps the status page up to date in place, so that focus, selection and scrolling survive.
"use strict";
const find = (selector, root = document) => root.querySelector(selector);
const pause = find("#pause");
const interval = 1000 * pause.dataset.seconds;
let answered = new Date(), isAsking = false;

// Make `old` like `next`, leaving alone every node that need not change.
function morph(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeName !== next.nodeName || !old.tagName || old.tagName === "svg") {
    return old.replaceWith(next);
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else if (name !== "open") old.removeAttribute(name);
  }
  const key = (node) => node.dataset?.key;
  const wanted = [...next.childNodes], keys = new Set(wanted.map(key));
  for (const child of [...old.children]) if (key(child) && !keys.has(key(child))) child.remove();
  wanted.forEach((child, place) => {
    const there = old.childNodes[place] ?? null;
    if (there && key(there) === key(child)) morph(there, child);
    else old.insertBefore(child, there);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

// Says whether the figures must stay as they are, and why. The verdict is never held.
function isHeld() {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(find("main"), true);
  const why = pause.ariaPressed === "true" ? "Paused" : isSelected && "Held while text is selected";
  const text = why ? `${why}. The verdict is still live.` : "";
  if (find("#held").textContent !== text) find("#held").textContent = text;
  return Boolean(why);
}

function show(page) {
  const link = document.activeElement?.closest("main a")?.getAttribute("href");
  document.title = page.title;
  const parts = ["#verdict", "#menus", "#search", ...(isHeld() ? [] : ["header", "main"])];
  for (const part of parts) morph(find(part), find(part, page));
  // A row that has moved takes the focus with it.
  if (link && document.activeElement.getAttribute("href") !== link) {
    find(`main a[href="${CSS.escape(link)}"]`)?.focus({ preventScroll: true });
  }
}

function showSilence() {
  const verdict = find(".verdict"), headline = find("b", verdict);
  if (verdict.dataset.silent) return;
  const last = document.createElement("p"), time = answered.toISOString().slice(0, 19);
  last.textContent = `At ${time.replace("T", " ")} UTC it said: ${headline.textContent}`;
  headline.textContent = "The server does not answer, so this page is out of date.";
  headline.after(last);
  verdict.dataset.silent = "true";
  if (verdict.classList.replace("ok", "unknown")) document.title = `Unknown: ${document.title}`;
}

async function refresh() {
  if (isAsking) return;
  isAsking = true;
  const abort = new AbortController();
  // A late answer is still taken, but the page does not look current while it waits.
  const timers = [setTimeout(showSilence, interval), setTimeout(() => abort.abort(), 6 * interval)];
  try {
    const response = await fetch(location.search || "?", { signal: abort.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!find(".verdict", page)) throw new Error("this is not the status page");
    show(page);
    answered = new Date();
  } catch {
    showSilence();
  } finally {
    timers.forEach(clearTimeout);
    isAsking = false;
  }
}

pause.hidden = false;
pause.onclick = () => {
  pause.ariaPressed = pause.ariaPressed !== "true";
  if (!isHeld()) refresh();
};
document.onselectionchange = isHeld;
document.onvisibilitychange = () => document.hidden || refresh();
setInterval(refresh, interval);

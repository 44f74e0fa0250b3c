// @ts-check
const PAUSE = 3000;

/** Takes the page afresh, and keeps the reader's place in it. */
async function refresh() {
  const reply = await fetch(location.href, { headers: { "Cache-Control": "max-age=1" } });
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
  const main = document.querySelector("main");
  if (!reply.ok || !fresh || !main) throw new Error(reply.statusText);
  if (String(getSelection())) return;
  /** @param {HTMLElement} root */
  const stops = (root) => [...root.querySelectorAll("a, pre, .scroll")];
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  /** @param {Element} other */
  const isLike = (other) => other.tagName === focused?.tagName && other.getAttribute("href") === focused.getAttribute("href");
  const place = focused ? stops(main).filter(isLike).indexOf(focused) : -1;
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
  /** @type {HTMLElement | undefined} */ (stops(fresh).filter(isLike)[place])?.focus({ preventScroll: true });
}

async function keepFresh() {
  const isFresh = document.hidden || (await refresh().then(() => true, () => false));
  document.getElementById("offline")?.toggleAttribute("hidden", isFresh);
  if (document.querySelector("main[data-live]")) setTimeout(keepFresh, PAUSE);
}

if (document.querySelector("main[data-live]")) setTimeout(keepFresh, PAUSE);

// On a narrow screen, a graph opens at the table that it is about.
const here = document.querySelector(".node.here");
here?.closest(".scroll")?.scrollBy(here.getBoundingClientRect().right - innerWidth + 32, 0);

// Scrolls a new verdict into view. It has data-reveal="KEY", and is new if the tab's previous one had a different key.
// This waits for the verdict itself: at the time of the click, the page may be too short to scroll far enough.
const revealedKeys = new WeakMap();

function revealVerdicts() {
  for (const verdict of document.querySelectorAll("[data-reveal]")) {
    const tab = verdict.closest(".tabitem");
    if (!verdict.offsetParent || revealedKeys.get(tab) === verdict.dataset.reveal) continue;
    revealedKeys.set(tab, verdict.dataset.reveal);
    const card = verdict.closest(".card");
    // An image has no height until it is decoded.
    Promise.allSettled([...card.querySelectorAll("img")].map((image) => image.decode())).then(() => {
      const { top, bottom } = verdict.getBoundingClientRect();
      if (top >= 0 && bottom <= innerHeight) return;
      card.closest(".column").scrollIntoView({ block: "start", behavior: "instant" });
      verdict.scrollIntoView({ block: "nearest", behavior: "instant" });
    });
  }
}

new MutationObserver(revealVerdicts).observe(document.body, { subtree: true, childList: true, attributeFilter: ["data-reveal"] });

// What the page needs in print, on a narrow screen, and when the reader goes back.

// Paper has no way to unfold, page or filter, so everything is shown, and afterwards put back.
addEventListener("beforeprint", () => {
  const opened = [];
  let folded;
  // Opening one may build others.
  while ((folded = [...document.querySelectorAll("main details:not([open])")]).length) {
    for (const part of folded) {
      part.open = true;
      part.dispatchEvent(new Event("toggle"));
    }
    opened.push(...folded);
    for (const more of document.querySelectorAll("main .more")) while (!more.hidden) more.click();
  }
  addEventListener("afterprint", () => opened.forEach((part) => (part.open = false)), { once: true });
});

// A table that fits needs no scrolling of its own, so its heading can stay under the navigation.
const sideways = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const scroller = target.closest(".scroll");
    const overflows = scroller.scrollWidth > scroller.clientWidth + 1;
    scroller.classList.toggle("overflows", overflows);
    scroller.classList.toggle("fits", !overflows);
  }
});
for (const part of document.querySelectorAll(".scroll, .scroll > *")) sideways.observe(part);

// The navigation may wrap, and where it stays in view, headings must stop below it.
new ResizeObserver(([{ target }]) => {
  const height = getComputedStyle(target).position === "sticky" ? target.offsetHeight : 0;
  document.documentElement.style.setProperty("--nav-height", `${height}px`);
}).observe(document.querySelector("nav"));

// An open dialog is a step in the history, so Back closes it and stays on the page.
addEventListener("popstate", () => {
  dialog.close();
  if (!openedFrom) return;
  const { button, top } = openedFrom;
  openedFrom = null;
  // After this event the browser goes to the address's fragment again, which moves the focus and the page.
  setTimeout(() => {
    button.focus({ preventScroll: true });
    scrollTo({ top });
  });
});
dialog.addEventListener("close", () => history.state?.isDialog && history.back());

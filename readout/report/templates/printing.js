// Paper cannot be unfolded, so the folds open for printing, except the long lists of checks, events and sources.
(() => {
  let opened = [];
  addEventListener("beforeprint", () => {
    opened = [...document.querySelectorAll(":is(.grounds, section:not(#plan, #ledger, #calibration)) > details:not([open], #index)")];
    opened.forEach((fold) => (fold.open = true));
  });
  addEventListener("afterprint", () => opened.forEach((fold) => (fold.open = false)));
})();

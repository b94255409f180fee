// A phone's keyboard has no Shift+Enter, so there Enter starts the next phrase and the button submits.
document.addEventListener(
  "keypress",
  (event) => {
    if (event.key === "Enter" && event.target.closest("#find-text") && matchMedia("(pointer: coarse)").matches) {
      event.stopPropagation();
    }
  },
  true,
);

// Making room for the task while an on-screen keyboard covers much of the page.

/** No browser says that its keyboard is up, so this is inferred from typing on a touch screen with this little height. */
const ROOM = { stacked: 800, sideBySide: 560 };

/** Meanwhile the root has `data-keyboard`, and the height that is left in `--visible`. @param {(isUp: boolean) => void} onChange */
export function watchKeyboard(onChange) {
  const root = document.documentElement;
  /** The height at each width while nothing was being typed. A phone has little height without a keyboard too. */
  const usual = new Map([[innerWidth, innerHeight]]);
  const look = () => {
    // Safari leaves the page its height, and lays the keyboard over it.
    const visible = visualViewport ? visualViewport.height * visualViewport.scale : innerHeight;
    const isTyping = Boolean(document.activeElement?.matches("#bench :is(textarea, input, iframe, [contenteditable])"));
    const room = innerWidth < 900 ? ROOM.stacked : ROOM.sideBySide;
    if (!isTyping && visible > (usual.get(innerWidth) ?? 0)) usual.set(innerWidth, visible);
    const hasShrunk = visible < 0.8 * (usual.get(innerWidth) ?? Infinity);
    const isUp = isTyping && hasShrunk && visible < room && matchMedia("(pointer: coarse)").matches;
    root.style.setProperty("--visible", `${Math.round(visible)}px`);
    if (isUp && visualViewport?.scale === 1) scrollTo(0, 0);
    if (isUp !== root.hasAttribute("data-keyboard")) onChange(root.toggleAttribute("data-keyboard", isUp));
  };
  visualViewport?.addEventListener("resize", look);
  // Not when the focus moves, which would shift a button from under the finger that is pressing it.
  addEventListener("click", look);
}

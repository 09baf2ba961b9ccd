// The handle between two panes, for a pointer or the arrow keys.

import { memory } from "./dom.js";

/**
 * Keeps the first pane's share of `parent` in its CSS variable `name`. A double click goes back to `usual`.
 * @type {(handle: HTMLElement, parent: HTMLElement, name: string, usual: number) => void}
 */
export function openSplitter(handle, parent, name, usual) {
  const [least, most] = [handle.ariaValueMin, handle.ariaValueMax].map(Number);
  const isUpright = handle.ariaOrientation === "vertical";
  /** @type {Record<string, number>} */
  const steps = isUpright ? { ArrowLeft: -2, ArrowRight: 2 } : { ArrowUp: -4, ArrowDown: 4 };
  let percent = 0;
  const move = (/** @type {number} */ to) => {
    percent = Math.min(most, Math.max(least, to));
    parent.style.setProperty(`--${name}`, `${percent}%`);
    handle.ariaValueNow = percent.toFixed();
    memory.set(name, String(percent));
  };
  move(Number(memory.get(name)) || usual);
  handle.onpointerdown = (event) => {
    event.preventDefault();
    handle.setPointerCapture(event.pointerId);
  };
  handle.onpointermove = ({ pointerId, clientX, clientY }) => {
    if (!handle.hasPointerCapture(pointerId)) return;
    const { left, top, width, height } = parent.getBoundingClientRect();
    move(100 * (isUpright ? (clientX - left) / width : (clientY - top) / height));
  };
  handle.ondblclick = () => move(usual);
  handle.onkeydown = ({ key }) => move(percent + (steps[key] ?? 0));
}

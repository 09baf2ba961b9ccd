// The handle between the instructions and the terminal, for a pointer or the arrow keys.

import { $, memory } from "./dom.js";

export function openSplitter() {
  const handle = $("splitter");
  const [least, most] = [handle.ariaValueMin, handle.ariaValueMax].map(Number);
  let percent = 0;
  const move = (/** @type {number} */ to) => {
    percent = Math.min(most, Math.max(least, to));
    $("panes").style.setProperty("--split", `${percent}%`);
    handle.ariaValueNow = percent.toFixed();
    memory.set("split", String(percent));
  };
  move(Number(memory.get("split")) || 40);
  handle.onpointerdown = (event) => {
    event.preventDefault();
    handle.setPointerCapture(event.pointerId);
  };
  handle.onpointermove = (event) => {
    if (handle.hasPointerCapture(event.pointerId)) move((100 * event.clientX) / innerWidth);
  };
  handle.onkeydown = ({ key }) => move(percent + ({ ArrowLeft: -2, ArrowRight: 2 }[key] ?? 0));
}

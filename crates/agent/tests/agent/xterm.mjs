// Real xterm.js terminals for the tests. Each line of input is a request as JSON, and gets one line in reply.
// The argument is the folder in which scripts/web-tools.sh has installed the packages.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.argv[2]}/`);
const { Terminal } = require("@xterm/headless");
const { Unicode11Addon } = require("@xterm/addon-unicode11");

const HISTORY_ROWS = 50;
const ATTRIBUTES = ["Bold", "Dim", "Italic", "Underline", "Inverse", "Invisible", "Strikethrough"];
const terminals = new Map();

function open() {
  const terminal = new Terminal({ allowProposedApi: true, scrollback: 5000, logLevel: "off" });
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  const answers = [];
  terminal.onData((answer) => answers.push(answer));
  return { terminal, answers };
}

/** Only what can be seen: a blank cell has no more than a background, unless it is inverse or has a line. */
function describeStyle(cell) {
  const hasInk = cell.getChars().trim() || cell.isInverse() || cell.isUnderline() || cell.isStrikethrough();
  const foreground = hasInk && !cell.isFgDefault() ? cell.getFgColor() : -1;
  const background = cell.isBgDefault() ? -1 : cell.getBgColor();
  return `${foreground},${background},${ATTRIBUTES.filter((name) => hasInk && cell[`is${name}`]())}`;
}

/** A row's text, and then each column at which its style changes. */
function describeRow(line, cols) {
  let [text, styles, last] = ["", "", "-1,-1,"];
  for (let column = 0; column < cols; column++) {
    const cell = line.getCell(column);
    if (column > 0 && line.getCell(column - 1).getWidth() === 2) continue;
    text += cell.getChars() || " ";
    const style = describeStyle(cell);
    if (style !== last) styles += ` ${column}:${style}`;
    last = style;
  }
  return `${text.trimEnd()}|${styles}`;
}

function describeRows(terminal, buffer, from, to) {
  const lines = Array.from({ length: to - from }, (_, index) => buffer.getLine(from + index));
  return lines.map((line) => describeRow(line, terminal.cols));
}

function describe({ terminal, answers }) {
  const { active, normal } = terminal.buffer;
  const core = terminal._core;
  const state = {
    ...terminal.modes,
    screen: active.type,
    cursor: [active.cursorX, active.cursorY],
    isCursorHidden: core.coreService.isCursorHidden,
    cursorStyle: core.coreService.decPrivateModes.cursorStyle,
    margins: [core.buffer.scrollTop, core.buffer.scrollBottom],
    mouseEncoding: core.coreMouseService.activeEncoding,
  };
  return {
    rows: describeRows(terminal, active, active.baseY, active.baseY + terminal.rows),
    primary: describeRows(terminal, normal, normal.baseY, normal.baseY + terminal.rows),
    history: describeRows(terminal, normal, Math.max(0, normal.baseY - HISTORY_ROWS), normal.baseY),
    state: JSON.stringify(state),
    answers,
  };
}

for await (const line of createInterface({ input: process.stdin })) {
  const { name, isNew, events } = JSON.parse(line);
  if (isNew) terminals.set(name, open());
  const { terminal } = terminals.get(name);
  const drawn = () => new Promise((resolve) => terminal.write("", resolve));
  for (const { output, size } of events) {
    if (output) terminal.write(Buffer.from(output, "hex"));
    else await drawn().then(() => terminal.resize(...size));
  }
  await drawn();
  console.log(JSON.stringify(describe(terminals.get(name))));
}

// The text of the current file, in CodeMirror. That is loaded only when the editor is first shown.

import { h } from "./dom.js";
import { nameOf, visible } from "./editor-paths.js";
import { changeBetween, toContent, toText } from "./editor-text.js";
import { pageLanguage, t } from "./language.js";

/** @typedef {typeof import("./codemirror.js")} CodeMirror */
/** @typedef {import("./editor-file.js").OpenFile} OpenFile */
/**
 * What CodeMirror has of one file.
 * @typedef {object} Buffer
 * @property {import("@codemirror/state").EditorState} state
 * @property {string} content
 * @property {import("./editor-text.js").Format} format
 * @property {string} [settingsFor]
 * @property {import("@codemirror/state").StateEffect<unknown>} [scroll]
 */

/** Each is known by a file's name, or else by its first line. */
const LANGUAGES = /** @type {const} */ ([
  ["HCL", /\.(tf|tofu|tfvars|hcl|nomad)$|^\.(tofu|terraform)rc$/i],
  ["YAML", /\.ya?ml$/i],
  ["JSON", /\.(json|tfstate|tfstate\.backup)$/i],
  ["Shell", /\.(sh|bash|env)$|^\.(bashrc|bash_\w+|profile)$|^#!.*\b(ba|da|z)?sh\b/i],
  ["Python", /\.py$|^#!.*\bpython/i],
  ["Dockerfile", /^(docker|container)file\b|\.dockerfile$/i],
]);

/** CodeMirror's own words, and the page's for them. @type {Record<string, import("./language.js").Word>} */
const PHRASES = {
  Find: "codeFind",
  Replace: "codeReplaceWith",
  next: "codeNext",
  previous: "codePrevious",
  "match case": "codeMatchCase",
  regexp: "codeRegexp",
  "by word": "codeWholeWord",
  replace: "codeReplace",
  "replace all": "codeReplaceAll",
  close: "codeClose",
  "Go to line": "codeGoToLine",
  go: "codeGo",
  "current match": "codeCurrentMatch",
  "on line": "codeOnLine",
  "replaced match on line $": "codeReplacedOnLine",
  "replaced $ matches": "codeReplacedMatches",
  "Control character": "codeControlCharacter",
  "Selection deleted": "codeSelectionDeleted",
};

let attempts = 0;

/** Gives nothing if the gateway was built without it. @returns {Promise<CodeMirror | undefined>} */
export async function loadCodeMirror() {
  const url = "/assets/codemirror.js";
  try {
    // A browser remembers that a module failed to load, so another try needs another address.
    return await import(attempts++ === 0 ? url : `${url}?attempt=${attempts}`);
  } catch (error) {
    if ((await fetch(url, { method: "HEAD" })).status !== 404) throw error;
    return undefined;
  }
}

/** @param {OpenFile} file */
export function languageOf({ path, content = "" }) {
  const [firstLine] = /^#!.*/.exec(content.slice(0, 200)) ?? [""];
  const match = (/** @type {string} */ text) => LANGUAGES.find(([, pattern]) => pattern.test(text))?.[0];
  return match(nameOf(path)) ?? match(firstLine);
}

export class Code {
  /** @type {WeakMap<OpenFile, Buffer>} */
  #buffers = new WeakMap();
  /** @type {OpenFile | undefined} */
  #file;
  #isFollowing = false;
  #cm;
  #view;
  #settings;
  #extensions;

  /** @param {CodeMirror} cm @param {Element} parent */
  constructor(cm, parent) {
    this.#cm = cm;
    this.#view = new cm.EditorView({ parent });
    this.#settings = new cm.Compartment();
    const listener = cm.EditorView.updateListener.of(({ docChanged }) => docChanged && this.#onEdit());
    this.#extensions = [fixedExtensions(cm), this.#settings.of([]), listener];
  }

  /** @param {OpenFile} file @param {string} content */
  show(file, content) {
    const buffer = this.#switchTo(file, content);
    if (buffer.content !== content) this.#follow(buffer, content);
    const settingsFor = JSON.stringify([file.path, languageOf(file), pageLanguage()]);
    if (buffer.settingsFor === settingsFor) return;
    buffer.settingsFor = settingsFor;
    this.#view.dispatch({ effects: this.#settings.reconfigure(settings(this.#cm, file)) });
  }

  /** @param {OpenFile} file */
  formatOf(file) {
    return this.#buffers.get(file)?.format;
  }

  focus() {
    this.#view.focus();
  }

  find() {
    this.#cm.openSearchPanel(this.#view);
  }

  /** @type {(file: OpenFile, content: string) => Buffer} */
  #switchTo(file, content) {
    const [view, last] = [this.#view, this.#file && this.#buffers.get(this.#file)];
    if (last && file === this.#file) return last;
    if (last) [last.state, last.scroll] = [view.state, view.scrollSnapshot()];
    const buffer = this.#buffers.get(file) ?? this.#create(content);
    this.#buffers.set(file, buffer);
    this.#file = file;
    view.setState(buffer.state);
    view.dispatch({ effects: buffer.scroll ?? this.#cm.EditorView.scrollIntoView(0) });
    return buffer;
  }

  /** @type {(content: string) => Buffer} */
  #create(content) {
    const { text, format } = toText(content);
    return { content, format, state: this.#cm.EditorState.create({ doc: text, extensions: this.#extensions }) };
  }

  /** It is a step of its own in the history, so Undo brings back what was there. @type {(buffer: Buffer, content: string) => void} */
  #follow(buffer, content) {
    const { text, format } = toText(content);
    [buffer.content, buffer.format] = [content, format];
    const changes = changeBetween(this.#view.state.doc.toString(), text);
    this.#isFollowing = true;
    this.#view.dispatch({ changes, annotations: this.#cm.isolateHistory.of("full") });
    this.#isFollowing = false;
  }

  #onEdit() {
    const buffer = this.#file && this.#buffers.get(this.#file);
    if (!buffer || this.#isFollowing) return;
    buffer.content = toContent(this.#view.state.doc.toString(), buffer.format);
    this.#file?.edit(buffer.content);
  }
}

/** @param {CodeMirror} cm */
function fixedExtensions(cm) {
  const { tags } = cm;
  const colours = cm.HighlightStyle.define([
    { tag: [tags.keyword, tags.typeName, tags.meta], class: "token-keyword" },
    { tag: [tags.string, tags.labelName], class: "token-string" },
    { tag: [tags.number, tags.bool, tags.null, tags.atom], class: "token-constant" },
    { tag: [tags.propertyName, tags.attributeName, tags.definition(tags.variableName)], class: "token-name" },
    { tag: [tags.function(tags.variableName), tags.standard(tags.variableName)], class: "token-function" },
    { tag: tags.comment, class: "token-comment" },
  ]);
  /** @type {import("@codemirror/view").Command} */
  const indent = (view) => {
    if (!view.state.selection.main.empty) return cm.indentMore(view);
    view.dispatch(view.state.replaceSelection(view.state.facet(cm.indentUnit)), { userEvent: "input" });
    return true;
  };
  return [
    // Otherwise a carriage return would end a line too, and be lost.
    cm.EditorState.lineSeparator.of("\n"),
    cm.EditorView.clipboardInputFilter.of((text) => text.replace(/\r\n?/g, "\n")),
    cm.EditorView.lineWrapping,
    cm.lineNumbers(),
    cm.highlightActiveLine(),
    cm.highlightActiveLineGutter(),
    cm.highlightSpecialChars({ render: drawSpecial }),
    cm.history(),
    cm.indentOnInput(),
    cm.bracketMatching(),
    cm.search({ top: true }),
    cm.syntaxHighlighting(colours),
    cm.keymap.of([
      // CodeMirror lets Tab move the focus just after Escape.
      { key: "Tab", run: indent, shift: cm.indentLess },
      // That key checks the step.
      ...cm.defaultKeymap.filter(({ key }) => key !== "Mod-Enter"),
      ...cm.historyKeymap,
      ...cm.searchKeymap,
    ]),
  ];
}

/** As vim shows them, since many fonts lack the symbols. @type {(code: number, title: string | null, symbol: string) => HTMLElement} */
const drawSpecial = (code, title, symbol) =>
  h("span", { class: "cm-specialChar", title: title ?? "" }, code < 32 ? `^${String.fromCharCode(code + 64)}` : symbol);

/** What depends on the file's name and on the page's language. @param {CodeMirror} cm @param {OpenFile} file */
function settings(cm, file) {
  const language = languageOf(file);
  const stream = (/** @type {typeof cm.shell} */ parser) => () => cm.StreamLanguage.define(parser);
  const support = {
    HCL: cm.hcl,
    YAML: cm.yaml,
    JSON: cm.json,
    Shell: stream(cm.shell),
    Python: stream(cm.python),
    Dockerfile: stream(cm.dockerFile),
  };
  const usesTabs = /makefile$|\.(mk|go)$/i.test(file.path) || (language !== "YAML" && /^\t/m.test(file.content ?? ""));
  return [
    language ? support[language]() : [],
    cm.indentUnit.of(usesTabs ? "\t" : language === "Python" ? "    " : "  "),
    cm.EditorState.phrases.of(Object.fromEntries(Object.entries(PHRASES).map(([own, word]) => [own, t(word)]))),
    cm.EditorView.contentAttributes.of({
      "aria-label": visible(file.path),
      "aria-describedby": "leave-editor",
      tabindex: "0",
    }),
  ];
}

// What the learner can do to the guest's files from the tree, and the questions that come first.

import { h, spinner } from "./dom.js";
import { ANY_VERSION, describe, FILE_BYTES, isRefusal, Objection } from "./editor-guest.js";
import { folderOf, join, nameOf, resolve, visible } from "./editor-paths.js";
import { notify } from "./frame.js";
import { t } from "./language.js";
import { ask, field } from "./question.js";

/**
 * @typedef {object} Context
 * @property {import("./editor-guest.js").Guest} guest
 * @property {import("./editor-open-files.js").OpenFiles} files
 * @property {import("./editor-tree.js").Tree} tree
 * @property {() => Promise<void>} look
 * @property {(path: string) => Promise<void>} open
 */

/** A browser reads a download's address some time after the click. */
const DOWNLOAD_MS = 60_000;

/** @param {Context} context */
export async function newFile({ guest, files, tree, open }) {
  let version = "";
  const path = await askForPath("newFile", tree.folderFor(), "", async (path, typed) => {
    if (typed.endsWith("/")) throw new Objection(t("nameNeeded"));
    version = await guest.write(path, new Blob());
  });
  if (!path) return;
  // The learner types at once, and keys would be lost while it was being read.
  files.open(path).receive({ content: "", version });
  await open(path);
}

/** @param {Context} context */
export async function newFolder({ guest, tree, look }) {
  const parent = tree.folderFor();
  const path = await askForPath("newFolder", parent, "", (path) => {
    if (path === parent) throw new Objection(t("nameNeeded"));
    return guest.makeFolder(path);
  });
  if (!path) return;
  tree.reveal(path);
  await look();
}

/** @param {Context} context */
export async function openPath({ guest, tree, look, open }) {
  let isFolder = false;
  const path = await askForPath("openPath", tree.root, "", async (path) => {
    const [{ kind }] = (await guest.inspect([path])).values();
    if (kind === "Missing") throw new Objection(t("editorNotFound"));
    isFolder = kind === "Folder";
  });
  if (!path) return;
  if (!isFolder) return open(path);
  tree.startAt(path);
  await look();
}

/** @param {Context} context */
export async function rename({ guest, files, tree, look }) {
  const from = chosen(tree)?.path;
  if (!from) return;
  let renamed = Promise.resolve(from);
  await askForPath("rename", folderOf(from), nameOf(from), async (path, typed) => {
    if (typed.endsWith("/")) throw new Objection(t("nameNeeded"));
    if (path === from) return;
    renamed = guest.rename(from, path).then(() => path);
    await renamed;
  });
  // Cancel does not stop a request that has been sent, and the open files must go where it takes them.
  const to = await renamed.catch(() => from);
  if (to !== from) {
    files.move(from, to);
    tree.move(from, to);
  }
  await look();
}

/** @param {Context} context */
export async function remove({ guest, files, tree, look }) {
  const item = chosen(tree);
  if (!item) return;
  const title = t("deleteTitle", { name: visible(nameOf(item.path)) });
  const text = t(item.kind === "Folder" ? "deleteFolderText" : "deleteFileText", { path: visible(item.path) });
  const submit = () => guest.delete(item.path);
  if (await ask(title, text, t("delete"), { submit, describe })) files.closeWithin(item.path);
  await look();
}

/** @param {Context} context */
export async function download({ guest, tree }) {
  const item = chosen(tree);
  if (!item) return;
  if (item.kind === "Folder") return void notify(t("onlyFiles"), true);
  const name = visible(nameOf(item.path));
  const dismiss = showProgress(t("downloading", { name }));
  try {
    const href = URL.createObjectURL(await guest.download(item.path));
    h("a", { href, download: nameOf(item.path) }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
    dismiss();
  } catch (error) {
    notify(t("notDownloaded", { name, why: describe(error) }), true);
  }
}

/** @param {Context} context */
export function chooseUploads(context) {
  const folder = context.tree.folderFor();
  const input = h("input", { type: "file", multiple: true });
  input.onchange = () => upload(context, folder, [...(input.files ?? [])]);
  input.click();
}

/** @type {(context: Context, folder: string, dropped: DataTransfer) => void} */
export function uploadDropped(context, folder, { items, files }) {
  if ([...items].some((item) => item.webkitGetAsEntry()?.isDirectory)) notify(t("onlyFiles"), true);
  else upload(context, folder, [...files]);
}

/** One that fails does not stop the rest. @type {(context: Context, folder: string, uploads: File[]) => Promise<void>} */
async function upload({ guest, tree, look }, folder, uploads) {
  /** @type {string[]} */
  const failures = [];
  let count = 0;
  for (const file of uploads) {
    const [path, name] = [join(folder, file.name), visible(file.name)];
    const dismiss = showProgress(t("uploading", { name }));
    try {
      if (await uploadOne(guest, path, file)) count++;
      tree.reveal(path);
    } catch (error) {
      failures.push(t("notUploaded", { name, why: describe(error) }));
    }
    dismiss();
  }
  if (failures.length > 0) notify(failures.join(" "), true);
  else if (count > 0) notify(t("uploaded", { count, folder: visible(folder) }));
  await look();
}

/** False if the learner keeps the file that is there. @type {(guest: Context["guest"], path: string, file: File) => Promise<boolean>} */
async function uploadOne(guest, path, file) {
  if (file.size > FILE_BYTES) throw new Objection(t("editorTooLarge"));
  try {
    await guest.write(path, file);
  } catch (error) {
    if (!isRefusal(error, "FileExists")) throw error;
    const title = t("replaceTitle", { name: visible(file.name) });
    if (!(await ask(title, t("replaceText", { path: visible(path) }), t("replace")))) return false;
    await guest.write(path, file, ANY_VERSION);
  }
  return true;
}

/** @param {string} text */
const showProgress = (text) => notify(h("span", { class: "transfer" }, spinner(), text), true);

/** The selected item, or nothing once the learner has been told why not. @param {Context["tree"]} tree */
function chosen({ selected }) {
  if (selected && selected.kind !== "BadName") return selected;
  notify(t(selected ? "badName" : "selectFirst"), true);
  return undefined;
}

/**
 * Gives the path for which `submit` succeeded, if the learner did not cancel.
 * @param {"newFile" | "newFolder" | "openPath" | "rename"} word
 * @param {string} folder
 * @param {string} name
 * @param {(path: string, typed: string) => Promise<unknown>} submit
 */
async function askForPath(word, folder, name, submit) {
  const start = join(folder, "");
  const plain = { autocapitalize: "off", autocomplete: "off", autocorrect: "off", spellcheck: "false" };
  const input = h("input", { type: "text", class: "path", required: true, value: visible(start + name), ...plain });
  let path = "";
  const agree = () => {
    const typed = input.value.trim();
    // The folder's name may have characters that a field cannot hold. A whole path may be typed after it.
    const rest = typed.startsWith(visible(start)) ? typed.slice(start.length) : typed;
    path = resolve(rest, folder);
    return submit(path, typed);
  };
  const options = { isHarmless: true, fields: [field(t("path"), input)], submit: agree, describe };
  const answer = ask(t(word), t(`${word}Text`), t(`${word}Action`), options);
  input.setSelectionRange(start.length, input.value.length);
  return (await answer) ? path : undefined;
}

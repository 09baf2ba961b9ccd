// Naming, ordering and finding a class's learners.

import { pageLanguage } from "./language.js";

/** Letters that Unicode does not take apart, as somebody without them on the keyboard types them. */
const PLAIN = /** @type {Record<string, string>} */ ({ ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i" });
const KATAKANA_TO_HIRAGANA = -0x60;

/** @param {Learner} learner */
export const nameOf = ({ name, user }) => name || user;

/** Two learners can have one name, so whatever acts on one of them gives the user too. @param {Learner} learner */
export const identify = ({ name, user }) => (name && name !== user ? `${name} (${user})` : user);

/** Members and then former members, each in the order of the reader's language. @param {Learner[]} learners */
export function sorted(learners) {
  const { compare } = new Intl.Collator(pageLanguage(), { numeric: true });
  return learners.toSorted((a, b) => Number(b.onRoster) - Number(a.onRoster) || compare(nameOf(a), nameOf(b)));
}

/** Without capitals, accents, spaces, widths or the difference between the two kana. @param {string} text */
const fold = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]|[\s,・'’]/g, "")
    .normalize("NFC")
    .replace(/[ßæœøłđı]/g, (letter) => PLAIN[letter])
    .replace(/[ァ-ヶ]/g, (kana) => String.fromCharCode(kana.charCodeAt(0) + KATAKANA_TO_HIRAGANA));

/** Folding thousands of names for each key that is pressed would be felt. @type {Map<string, string>} */
const folded = new Map();

/** @param {Learner} learner */
function searchText({ name, user, group }) {
  const fields = [name ?? "", user, group ?? ""];
  const key = fields.join("\n");
  const text = folded.get(key) ?? fields.map(fold).join("\n");
  folded.set(key, text);
  return text;
}

/** Those whose name, user or group has the text. @type {(learners: Learner[], text: string) => Learner[]} */
export function matching(learners, text) {
  if (!text.trim()) return learners;
  const texts = learners.map(searchText);
  const having = (/** @type {string[]} */ parts) =>
    learners.filter((_, index) => parts.every((part) => texts[index].includes(part)));
  // Words in any order come second, or "Group A" would find everybody in a group who has an a in their name.
  const exact = having([fold(text)]);
  return exact.length > 0 ? exact : having(text.split(/\s+/).map(fold));
}

// A lab's own images. An `img` cannot send the link's token, so the page fetches them.

import { h, icon, redraw } from "./dom.js";
import { t } from "./language.js";
import { backoff, call, Refusal, retryAfter, sleep, untilReachable } from "./link.js";

/** @typedef {{url: string, isLarge: boolean}} Picture */

const TRIES = 4;
/** An image that is wider than this may be shrunk to fit, so it is also a link to itself. */
const SMALL_PX = 320;
const BITMAPS = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** By path. @type {Map<string, Promise<Picture | null>>} */
const pictures = new Map();
/** One at a time, which leaves the browser's few connections to checks. @type {Promise<unknown>} */
let queue = Promise.resolve();
let [sessionPath, version] = ["", ""];

/** Fetches the images again if the lab has been edited. @type {(path: string, labVersion: string) => void} */
export function useImagesOf(path, labVersion) {
  if (path === sessionPath && labVersion === version) return;
  [sessionPath, version] = [path, labVersion];
  for (const old of pictures.values()) old.then((picture) => picture && URL.revokeObjectURL(picture.url));
  pictures.clear();
  for (const place of document.querySelectorAll("span.picture")) show(place);
}

/** Replaces an `img` that the gateway gave no `src`. @param {HTMLImageElement} image */
export function loadImage(image) {
  const { alt, title, dataset } = image;
  const place = h("span", { class: "picture", title, "data-path": dataset.path, "data-alt": alt });
  // When an edited text is drawn again, the last image holds the place, so that nothing jumps.
  const last = document.querySelector(`.picture[data-path="${CSS.escape(dataset.path ?? "")}"]:not(:empty)`);
  if (last) place.append(...last.childNodes);
  image.replaceWith(place);
  show(place);
}

/** @param {Element} place */
async function show(place) {
  const [path, alt] = ["data-path", "data-alt"].map((name) => place.getAttribute(name) ?? "");
  if (!pictures.has(path)) {
    const next = queue.then(() => (path ? download(path) : null));
    pictures.set(path, next);
    queue = next;
  }
  const [asked, picture] = [version, await pictures.get(path)];
  if (asked !== version) return;
  if (!picture) pictures.delete(path);
  redraw(place, picture, () => {
    if (!picture) return [h("span", { class: "missing" }, icon("image"), alt || t("noImage"))];
    const image = Object.assign(h("img", { src: picture.url }), { alt });
    if (!picture.isLarge || place.closest("a, label, summary")) return [image];
    return [h("a", { href: picture.url, target: "_blank", rel: "noopener", title: t("openImage") }, image)];
  });
}

/** @type {(path: string) => Promise<Picture | null>} */
async function download(path) {
  for (let failures = 0; failures < TRIES; failures++) {
    try {
      const response = await call(`${sessionPath}/lab/image?${new URLSearchParams({ path })}`);
      return await decode(await response.blob()).catch(() => null);
    } catch (error) {
      if (error instanceof Refusal && error.status < 500 && error.status !== 429) break;
      await sleep(retryAfter(error) + backoff(failures));
      if (!(error instanceof Refusal)) await untilReachable();
    }
  }
  return null;
}

/** Throws if the browser cannot show it. @type {(blob: Blob) => Promise<Picture>} */
async function decode(blob) {
  const src = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    [reader.onload, reader.onerror] = [() => resolve(reader.result), reject];
    reader.readAsDataURL(blob);
  });
  const image = h("img", { src });
  await image.decode();
  const isLarge = image.naturalWidth > SMALL_PX;
  if (BITMAPS.includes(blob.type)) return { url: URL.createObjectURL(blob), isLarge };
  // An SVG without a width of its own takes all the room that there is.
  const isFluid = !/\swidth\s*=\s*["'][^"'%]+["']/.test(/<svg\b[^>]*>/.exec(await blob.text())?.[0] ?? "");
  return { url: URL.createObjectURL(confine(image, isFluid)), isLarge: isLarge || isFluid };
}

/**
 * An SVG that is opened in a tab is a document, and may run script. One that another SVG shows is only ever an
 * image, so the page gives out no address but that of such a frame.
 * @type {(image: HTMLImageElement, isFluid: boolean) => Blob}
 */
function confine({ src, naturalWidth, naturalHeight }, isFluid) {
  const [width, height] = [naturalWidth || 300, naturalHeight || 150];
  const size = `width="${width}" height="${height}"`;
  const frame = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" ${isFluid ? "" : size}>`;
  const href = `data:image/svg+xml;base64,${src.slice(src.lastIndexOf(",") + 1)}`;
  return new Blob([`${frame}<image ${size} href="${href}"/></svg>`], { type: "image/svg+xml" });
}

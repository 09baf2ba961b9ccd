// Addresses in the machine, as a learner types them.

/** @typedef {{port: number, path: string}} Address */

const HOST = /^(?:http:\/\/)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])(?=$|[:/?#])/i;

/** @type {(port: unknown) => port is number} */
export const isPort = (port) => Number.isInteger(port) && Number(port) >= 1 && Number(port) <= 65535;

/** @param {string} text */
const asPath = (text) => (text.startsWith("/") ? text : `/${text}`);

/** Reads `8080`, `8080/a` or `http://localhost:8080/a`. @type {(text: string) => Address | undefined} */
export function parseAddress(text) {
  // An input method types full-width digits.
  const plain = text.trim().replace(/^[０-９]+/, (digits) => digits.normalize("NFKC"));
  const [, digits, path] = /^:?(\d*)([/?#].*)?$/.exec(plain.replace(HOST, "")) ?? [];
  const port = digits === "" && HOST.test(plain) ? 80 : Number(digits);
  return isPort(port) ? { port, path: asPath(path ?? "") } : undefined;
}

/** What the path bar of `port` was given: a path, or a whole address. @type {(text: string, port: number) => Address | undefined} */
export function parsePath(text, port) {
  const plain = text.trim();
  if (HOST.test(plain)) return parseAddress(plain);
  return /^\w+:\/\//.test(plain) ? undefined : { port, path: asPath(plain) };
}

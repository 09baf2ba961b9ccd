// Keeps a login's secret while the browser is at the platform: in local storage, or else with the platform's own page.

/** @typedef {{key: string, target: string | null, origin: string}} Storage */

const PREFIX = "labyard.lti.";
/** Longer than any login lasts. */
const FORGET_MS = 3_600_000;
const ANSWER_MS = 2000;

/** @type {(storage: Storage, subject: string, value?: string) => Promise<string | undefined>} */
function askPlatform({ key, target, origin }, subject, value) {
  return new Promise((resolve) => {
    if (!target || parent === window) return resolve(undefined);
    const id = `${subject}.${key}`;
    setTimeout(() => resolve(undefined), ANSWER_MS);
    addEventListener("message", ({ data, origin: sender }) => {
      if (sender !== origin || data?.message_id !== id || data.subject !== `${subject}.response`) return;
      resolve(data.error ? undefined : (data.value ?? undefined));
    });
    try {
      const frame = target === "_parent" ? parent : Reflect.get(parent.frames, target);
      frame.postMessage({ subject, message_id: id, key: PREFIX + key, value }, origin);
    } catch {
      resolve(undefined);
    }
  });
}

/** Gives whether it is kept. @type {(storage: Storage, secret: string) => Promise<boolean>} */
export async function keep(storage, secret) {
  try {
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
      if (Number.parseInt(localStorage.getItem(key) ?? "", 10) < Date.now() - FORGET_MS) localStorage.removeItem(key);
    }
    localStorage.setItem(PREFIX + storage.key, `${Date.now()} ${secret}`);
    return true;
  } catch {
    return (await askPlatform(storage, "lti.put_data", secret)) === secret;
  }
}

/** The secret, if this browser has it. @param {Storage} storage */
export async function take(storage) {
  try {
    const kept = localStorage.getItem(PREFIX + storage.key);
    localStorage.removeItem(PREFIX + storage.key);
    if (kept) return kept.split(" ")[1];
  } catch {
    // Then the platform has it, if anybody does.
  }
  return askPlatform(storage, "lti.get_data");
}

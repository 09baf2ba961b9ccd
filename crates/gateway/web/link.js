// The link in the address bar, and calls to the gateway on its authority.

const token = location.hash.slice(1);
addEventListener("hashchange", () => location.reload());

/** The event stream speaks every 15 seconds, so one that is silent for this long has been cut. */
const SILENCE_MS = 40_000;

/**
 * What the token says of itself. It only tells the page where to ask; the gateway checks the signature.
 * @type {{holder: string, ns: string, name: string, uid: string, user?: string, by?: string} | null}
 */
export const claims = (() => {
  try {
    const said = JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
    const isPlain = [token, said.ns, said.name].every((text) => /^[a-z0-9][\w.-]*$/.test(text));
    return isPlain ? said : null;
  } catch {
    return null;
  }
})();

/** A member's link names their class, and not a session. */
export const isMemberLink = typeof claims?.user === "string";

/** An instructor's link of the first release does not say who made it, and the gateway allows it less. */
export const isEarlyLink = typeof claims?.by !== "string";

/** For an instructor's link or a member's. */
export const classPath = `classes/${claims?.name}`;

/** A problem that the gateway reported. */
export class Refusal extends Error {
  /** @param {{reason?: string, detail?: string}} problem @param {Response} response */
  constructor(problem, { status, headers }) {
    super(problem.detail ?? `HTTP ${status}`);
    this.reason = problem.reason ?? "";
    this.status = status;
    this.retryAfterSeconds = Number(headers.get("retry-after")) || 0;
  }
}

/** Whether the error means that the link will never work again. @type {(error: unknown) => error is Refusal} */
export const isLapse = (error) => error instanceof Refusal && error.status === 401;

/** Whether the link has asked for too much, and must wait. @type {(error: unknown) => error is Refusal} */
export const isThrottled = (error) => error instanceof Refusal && error.status === 429;

/** The least that the gateway asks a throttled link to wait. */
export const THROTTLE_MS = 1000;

/** The milliseconds that must pass before the request is made again. @param {unknown} error */
export const retryAfter = (error) =>
  error instanceof Refusal ? Math.max(error.retryAfterSeconds * 1000, error.status === 429 ? THROTTLE_MS : 0) : 0;

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Spread out, so that a room does not come back all at once. @param {number} failures */
export const backoff = (failures) => Math.min(250 * 2 ** failures, 5000) * (0.5 + Math.random() / 2);

let clockError = 0;

/** The gateway's time, since a learner's clock may be wrong. */
export const now = () => Date.now() + clockError;

/** @type {(path: string, options?: {method?: string, body?: object, signal?: AbortSignal}) => Promise<Response>} */
export async function call(path, { method, body, signal } = {}) {
  let response = await fetch(`/v1/namespaces/${claims?.ns}/${path}`, {
    method,
    signal,
    cache: "no-store",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json", prefer: "heartbeat" },
    body: body && JSON.stringify(body),
  });
  // The header has whole seconds, so a small difference means nothing.
  const error = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockError = Math.abs(error) > 3000 ? error : 0;
  // A slow reply begins at once, so that no ingress takes it for dead, and has the real one in its body.
  if (response.headers.has("preference-applied")) {
    const late = await response.json();
    response = new Response(late.body && JSON.stringify(late.body), { status: late.status, headers: late.headers });
  }
  if (!response.ok) throw new Refusal(await response.json().catch(() => ({})), response);
  return response;
}

/** @type {(path: string, body?: object) => Promise<any>} */
export const post = async (path, body) => (await call(path, { method: "POST", body })).json();

/** @param {string} path */
export function socket(path) {
  const url = `${location.origin.replace("http", "ws")}/v1/namespaces/${claims?.ns}/${path}`;
  return new WebSocket(url, ["labyard", token]);
}

export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/**
 * A stream's events, until the connection ends or is aborted. EventSource cannot send a header, so this reads
 * the stream itself. A hidden tab hangs up, as a browser allows only six connections to a host.
 * @type {(path: string, connection?: AbortController) => AsyncGenerator<{event: string, data: any}>}
 */
export async function* follow(path, connection = new AbortController()) {
  const { signal } = connection;
  const hangUp = () => connection.abort();
  document.addEventListener("visibilitychange", () => document.hidden && hangUp(), { signal });
  addEventListener("offline", hangUp, { signal });
  let watchdog = setTimeout(hangUp, SILENCE_MS);
  try {
    const reader = (await call(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, event] = ["", ""];
    for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
      clearTimeout(watchdog);
      watchdog = setTimeout(hangUp, SILENCE_MS);
      // Only the new text is searched, as a large class is one line of megabytes.
      const lines = chunk.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines) {
        if (line.startsWith("event:")) event = line.slice("event:".length).trim();
        else if (line.startsWith("data:")) yield { event, data: JSON.parse(line.slice("data:".length)) };
      }
    }
  } finally {
    clearTimeout(watchdog);
    hangUp();
  }
}

// The link in the address bar, and calls to the gateway on its authority.

const token = location.hash.slice(1);
addEventListener("hashchange", () => location.reload());

/** Event streams and slow replies speak every 10 seconds, so one that is silent for this long has been cut. */
const SILENCE_MS = 15_000;
const PROBE_MS = 3000;
/** A browser may keep this many for its next requests. After an outage they may be dead, and only using one closes it. */
const IDLE_CONNECTIONS = 5;
const SLOWEST_BYTES_PER_MS = 16;

/**
 * What the token says of itself. It only tells the page where to ask; the gateway checks the signature.
 * @type {{holder: string, ns: string, name: string, uid: string, user?: string, by?: string, assists?: boolean, framers?: string[]} | null}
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

/** Whether an instructor's link opens its learners' terminals. */
export const canAssist = claims?.assists === true;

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

/** No answer came, so a request that writes may or may not have been carried out. */
export class Silence extends Error {}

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

/** Hangs up the page's event stream. */
let hangUpStream = () => {};

/**
 * Fetches, and gives up with a Silence if the gateway says nothing for too long, before the reply or within it.
 * @type {(url: string, request: RequestInit) => Promise<Response>}
 */
async function fetchUnlessSilent(url, request) {
  const connection = new AbortController();
  request.signal?.throwIfAborted();
  request.signal?.addEventListener("abort", () => connection.abort(request.signal?.reason));
  /** @type {<Result>(work: Promise<Result>, milliseconds: number) => Promise<Result>} */
  const within = (work, milliseconds) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        reject(new Silence());
        connection.abort();
        // Whatever swallowed this may have swallowed an event too.
        hangUpStream();
      }, milliseconds);
      work.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  // A browser does not say how far an upload has got.
  const sending = request.body instanceof Blob ? request.body.size / SLOWEST_BYTES_PER_MS : 0;
  const response = await within(fetch(url, { ...request, signal: connection.signal }), SILENCE_MS + sending);
  if (!response.body || [204, 304].includes(response.status)) return response;
  const reader = response.body.getReader();
  /** @param {ReadableStreamDefaultController} body */
  const pull = async (body) => {
    const { done, value } = await within(reader.read(), SILENCE_MS);
    if (done) body.close();
    else body.enqueue(value);
  };
  const { status, headers } = response;
  return new Response(new ReadableStream({ pull, cancel: () => reader.cancel() }), { status, headers });
}

/** Resolves once the gateway answers. A small file is asked for, so each try can be given up on soon. */
export async function untilReachable() {
  const probe = async () =>
    (await fetch("/assets/favicon.svg", { cache: "no-store", signal: AbortSignal.timeout(PROBE_MS) })).blob();
  for (let count = IDLE_CONNECTIONS; ; await sleep(backoff(3))) {
    const outcomes = await Promise.allSettled(Array.from({ length: count }, probe));
    const failure = outcomes.find((outcome) => outcome.status === "rejected");
    if (!failure) return;
    count = failure.reason instanceof TypeError ? 1 : IDLE_CONNECTIONS;
  }
}

/**
 * @typedef {object} CallOptions
 * @property {string} [method]
 * @property {object} [body] A Blob is sent as it is, and anything else as JSON.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

/** @type {(path: string, options?: CallOptions) => Promise<Response>} */
export async function call(path, { method, body, headers, signal } = {}) {
  const type = body instanceof Blob ? "application/octet-stream" : "application/json";
  let response = await fetchUnlessSilent(`/v1/namespaces/${claims?.ns}/${path}`, {
    method,
    signal,
    cache: "no-store",
    headers: { authorization: `Bearer ${token}`, "content-type": type, prefer: "heartbeat", ...headers },
    body: body instanceof Blob ? body : body && JSON.stringify(body),
  });
  // The header has whole seconds, so a small difference means nothing.
  const error = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockError = Math.abs(error) > 3000 ? error : 0;
  // A slow reply begins at once, so that no ingress takes it for dead, and has the real one in its body.
  if (response.headers.has("preference-applied")) {
    const late = await response.json().catch(() => {
      signal?.throwIfAborted();
      throw new Silence();
    });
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
  hangUpStream = hangUp;
  try {
    const reader = (await call(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, event] = ["", ""];
    for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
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
    hangUp();
  }
}

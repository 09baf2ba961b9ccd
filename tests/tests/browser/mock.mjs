// A stand-in for the gateway's API, for what a real cluster cannot do quickly. The pages still come from the gateway.

import { once } from "node:events";
import { createServer, request } from "node:http";

const inMinutes = (minutes) => new Date(Date.now() + minutes * 60_000).toISOString();
const FAILURE = "expected: out/firewall.rules allows 443 and 8443, one on each line\nfound: the file is missing";

export const STEPS = Array.from({ length: 10 }, (_, index) => ({
  id: `s${index + 1}`,
  title: `Task ${index + 1}`,
  removed: false,
  kind: "check",
  points: 1,
  optional: false,
}));

export const sessionOf = (name) => ({
  name,
  user: name,
  phase: "Ready",
  ready: true,
  reason: "Ready",
  message: "The machine is ready",
  readyAt: inMinutes(-20),
  expiresAt: inMinutes(600),
  extendable: true,
  machine: { persistent: true, resets: 0, guestsLost: 0, troubled: false, stages: [] },
  steps: [],
});

/** Learner N has passed N % 10 steps, and each seventh is stuck on the next. */
function learner(number) {
  const [passed, isStuck] = [number % 10, number % 7 === 0];
  const steps = STEPS.map(({ id }, index) => ({
    id,
    passed: index < passed,
    overridden: false,
    attempts: index < passed ? 1 : index === passed && isStuck ? 3 : 0,
    passedAt: index < passed ? inMinutes(-5) : null,
    message: index === passed && isStuck ? FAILURE : null,
  }));
  const stuck = { stuck: isStuck ? "Checks" : null, stuckOn: isStuck ? STEPS[passed].id : null, brokenCheck: null };
  const names = { user: `u${number}`, name: `Learner ${number}`, group: `Group ${number % 30}`, onRoster: true };
  return { ...names, session: sessionOf(`s${number}`), passed, outOf: 10, currentStep: passed + 1, ...stuck, steps };
}

/** Its rows are in an order that the page has to sort. */
export function classOf(size) {
  const learners = Array.from({ length: size }, (_, index) => learner(((index * 1237) % size) + 1));
  const times = { startsAt: null, endsAt: null, ended: false, reopenable: false };
  return { name: "hall", lab: "long", title: "A long lab", ...times, steps: STEPS, learners };
}

export const json = (reply, body) => reply.setHeader("content-type", "application/json").end(JSON.stringify(body));

/** Gives true, for whoever must say that the request is answered. */
export function throttle(reply, seconds) {
  reply.statusCode = 429;
  json(reply.setHeader("retry-after", seconds), { reason: "Throttled", detail: "too many requests" });
  return true;
}

/** Begins an event stream, and gives what sends on it. */
export function stream(reply) {
  reply.setHeader("content-type", "text/event-stream").write(":\n\n");
  // As the gateway does, since a page takes a silent stream for a cut one.
  const keepAlive = setInterval(() => reply.writableEnded || reply.write(":\n\n"), 5000).unref();
  reply.on("close", () => clearInterval(keepAlive));
  return (event, data) => reply.write(`event: ${event}\ndata: ${JSON.stringify(data)}\n\n`);
}

/** `answer` is given each path under the namespace, with its reply. */
export async function serve(answer) {
  const server = createServer((asked, reply) => {
    const [, path] = /^\/v1\/namespaces\/mock\/(.*)/.exec(asked.url) ?? [];
    if (path) return answer(path, reply);
    const relay = (page) => page.pipe(reply.writeHead(page.statusCode, page.headers));
    request(`${process.env.GATEWAY}${asked.url}`, relay).end();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const link = (page, claims) => {
    const token = Buffer.from(JSON.stringify({ ns: "mock", uid: "1", ...claims })).toString("base64url");
    return `http://127.0.0.1:${server.address().port}/${page}#labyard1.${token}.unsigned`;
  };
  const instructor = link("teach", { holder: "instructor", name: "hall", by: "grace", assists: true });
  return { server, instructor, learner: link("learn", { holder: "learner", name: "s1" }) };
}

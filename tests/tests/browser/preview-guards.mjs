// A page that a guest serves reaches neither the learner's link, the gateway's API nor another session's preview.
//
// The frames here have no `sandbox` attribute, so that only the gateway's own guards are at work.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { audit, heading, isFirefox, linkTo, open, play, sees } from "./harness.mjs";

const { NAMESPACE, PORTAL } = process.env;
const [adasLink, bobsLink] = await Promise.all(["ada", "bob"].map(async (name) => new URL(await linkTo(name))));
const tokens = { ada: adasLink.hash.slice(1), bob: bobsLink.hash.slice(1) };
const sessions = `/v1/namespaces/${NAMESPACE}/sessions`;
const SECRETS = /labyard1\.|\/learn|bobs-secret|__Host-labyard-preview=[^x]/;

// The cluster has no domain for previews. Through a port-forward on localhost they have origins all the same.
const forward = createServer((browser) => {
  const gateway = connect(Number(adasLink.port), adasLink.hostname);
  for (const socket of [browser, gateway]) socket.on("error", () => {}).unref();
  browser.pipe(gateway).pipe(browser);
}).unref();
await once(forward.listen(0, "127.0.0.1"), "listening");
const gateways = { origin: `http://127.0.0.1:${forward.address().port}`, basic: adasLink.origin };

async function previewUrl(mode, name, port, path = "/") {
  const headers = { authorization: `Bearer ${tokens[name]}`, "content-type": "application/json" };
  const route = `${gateways[mode]}${sessions}/${name}/ports/${port}/preview`;
  const offer = await (await fetch(route, { method: "POST", headers, body: JSON.stringify({ path }) })).json();
  assert.equal(offer.mode, mode);
  return offer.url;
}

/** The requests that have reached a session's app. */
const seenBy = async (name) => (await (await fetch(await previewUrl("basic", name, 3000, "/seen"))).json()).requests;

async function addFrame(parent, src) {
  const element = await parent.evaluateHandle((src) => {
    const frame = Object.assign(document.createElement("iframe"), { src });
    frame.style.cssText = "position: fixed; inset: 0; width: 100%; height: 100%";
    return new Promise((loaded) => {
      frame.onload = () => loaded(frame);
      document.body.append(frame);
    });
  }, src);
  return element.contentFrame();
}

async function addApp(parent, url) {
  const frame = await addFrame(parent, url);
  await sees(frame.locator("body"), "The module ran");
  return frame;
}

/** A page that provokes refusals, which the browser reports as errors. */
async function openNoisy(url) {
  const page = await open(url);
  for (const event of ["pageerror", "console"]) page.removeAllListeners(event);
  return page;
}

/** Runs in a guest's page: what a WebSocket gets back, or "refused". */
const talk = ([url, protocols]) =>
  new Promise((answer) => {
    const socket = new WebSocket(url.replace("http", "ws"), protocols);
    socket.onopen = () => socket.send("hello");
    socket.onmessage = ({ data }) => answer(String(data));
    socket.onclose = () => answer("refused");
  });

/** Runs in a guest's page: all that it can read of the windows around it, and of its own. */
function lookAround() {
  const others = [parent, top, opener, ...Array.from({ length: parent.length }, (_, index) => parent[index])];
  const reads = [
    ...others.flatMap((other) => [() => other.location.href, () => other.document.documentElement.outerHTML]),
    ...others.map((other) => () => JSON.stringify([other.localStorage, other.sessionStorage])),
    () => document.cookie,
    () => [document.referrer, window.name, ...(location.ancestorOrigins ?? [])].join(),
  ];
  const attempt = (read) => {
    try {
      return read();
    } catch {
      return "";
    }
  };
  return reads.map(attempt).join("\n");
}

/** Runs in a guest's page: asks for `url` by element and by fetch, and gives what it could read. */
async function request(url) {
  const attach = (tag, properties) => document.body.appendChild(Object.assign(document.createElement(tag), properties));
  const settled = (element) => new Promise((done) => Object.assign(element, { onload: done, onerror: done }));
  await Promise.all(["img", "script"].map((tag) => settled(attach(tag, { src: url }))));
  const ways = [{}, { method: "PUT" }, { mode: "no-cors" }, { mode: "no-cors", method: "POST" }];
  const read = (way) => fetch(url, { credentials: "include", ...way }).then((reply) => reply.text());
  return (await Promise.all(ways.map((way) => read(way).catch(() => "")))).join("");
}

/** Ada's page, with her preview and Bob's beside it, as an instructor's browser might hold them. */
async function room(mode, isFramed) {
  const link = `${gateways[mode]}/learn#${tokens.ada}`;
  const page = await openNoisy(isFramed ? PORTAL : link);
  const lab = isFramed ? await addFrame(page, link) : page.mainFrame();
  const bob = await addApp(lab, await previewUrl(mode, "bob", 3000, "/bobs-secret"));
  const ada = await addApp(lab, await previewUrl(mode, "ada", 3000));
  assert.equal(await ada.locator("h1").evaluate((title) => getComputedStyle(title).color), "rgb(0, 0, 255)");
  return { page, lab, ada, bob };
}

async function reachesNoLinkAndNoApi(mode, ada) {
  assert.equal(await ada.evaluate(talk, [new URL("socket", ada.url()).href]), "hello");
  assert.doesNotMatch(await ada.evaluate(lookAround), SECRETS);
  const session = `${gateways[mode]}${sessions}/ada`;
  assert.equal(await ada.evaluate(request, session), "");
  // Even the link itself opens no terminal from here.
  assert.equal(await ada.evaluate(talk, [`${session}/terminal`, ["labyard", tokens.ada]]), "refused");
}

async function withOrigins(isFramed) {
  const { page, lab, ada, bob } = await room("origin", isFramed);
  await reachesNoLinkAndNoApi("origin", ada);

  const cookies = await ada.evaluate(async () => {
    await fetch("/echo?Set-Cookie=app%3D1");
    for (const cookie of ["third=party; SameSite=None", "__Host-labyard-preview=x; SameSite=None; Partitioned"]) {
      // biome-ignore lint/suspicious/noDocumentCookie: this is how an app would do it
      document.cookie = `${cookie}; Secure; Path=/`;
    }
    return (await (await fetch("/echo")).json()).headers.cookie;
  });
  // Firefox partitions a third party's cookies, where Chromium blocks them.
  assert.equal(cookies, isFirefox ? "app=1; third=party" : "app=1");

  const otherPort = await addApp(lab, await previewUrl("origin", "ada", 8000));
  const allowing = new URLSearchParams({
    "Access-Control-Allow-Origin": "http://localhost:3000",
    "Access-Control-Allow-Credentials": "true",
  });
  const put = async (url) => (await fetch(url, { method: "PUT", credentials: "include" })).json();
  assert.equal((await ada.evaluate(put, `${otherPort.url()}echo?${allowing}`)).method, "PUT");

  const bobs = new URL(bob.url()).origin;
  assert.equal(await ada.evaluate(request, `${bobs}/refused`), "");
  const target = await addFrame(ada, "/");
  await target.evaluate((action) => {
    document.body.appendChild(Object.assign(document.createElement("form"), { method: "post", action })).submit();
  }, `${bobs}/refused`);
  await heading(target, "Another site made this request");
  assert.equal(await ada.evaluate(talk, [`${bobs}/socket?refused`]), "refused");

  // Chromium lets a frame have no service worker while it blocks third parties' cookies.
  if (isFirefox) await aWorkerGainsNothing(ada, bobs, (url) => addFrame(lab, url));
  await page.context().close();
}

/** `load` shows an address where `ada` is shown, and gives its frame. */
async function aWorkerGainsNothing(ada, bobs, load) {
  const readByWorker = await ada.evaluate(
    async (urls) => {
      await navigator.serviceWorker.register("/worker.js");
      (await navigator.serviceWorker.ready).active.postMessage(urls);
      return new Promise((answer) => {
        navigator.serviceWorker.onmessage = ({ data }) => answer(data);
      });
    },
    [`${bobs}/refused`, `${gateways.origin}${sessions}/ada`],
  );
  assert.deepEqual(readByWorker, ["", "", "", ""]);

  const intercepted = await load(await previewUrl("origin", "ada", 3000));
  await heading(intercepted, "Intercepted");
  assert.doesNotMatch(await intercepted.evaluate(lookAround), SECRETS);
  const ticket = await intercepted.evaluate(() => location.hash.slice(1));
  assert(ticket, "the worker's page can read the ticket");
  const asLink = { headers: { authorization: `Bearer labyard1.${ticket}` } };
  assert.equal((await fetch(`${gateways.origin}${sessions}/ada`, asLink)).status, 401);
  await heading(await load(`${bobs}/__labyard/open.html#${ticket}`), "This preview is not open");
}

async function withAWorkerInAWindow() {
  const page = await openNoisy(await previewUrl("origin", "bob", 3000));
  await heading(page, "The app");
  const bobs = new URL(page.url()).origin;
  const load = (url) => page.goto(url, { waitUntil: "commit" }).then(() => page);
  await sees((await load(await previewUrl("origin", "ada", 3000))).locator("body"), "The module ran");
  await aWorkerGainsNothing(page, bobs, load);
  await page.context().close();
}

async function inBasicMode(isFramed) {
  const { page, ada } = await room("basic", isFramed);
  await reachesNoLinkAndNoApi("basic", ada);
  await staysInItsSandbox(ada);
  if (!isFramed) {
    // In a window of its own, after the learner's page has used the same origin's storage.
    await page.goto(await previewUrl("basic", "ada", 3000));
    await staysInItsSandbox(page);
  }
  await page.context().close();
}

async function staysInItsSandbox(app) {
  const outcomes = await app.evaluate(async () => {
    const attempts = [
      async () => localStorage.length,
      async () => document.cookie,
      async () => navigator.serviceWorker.register("worker.js"),
      async () => fetch("/openapi.json"),
    ];
    return [origin, ...(await Promise.allSettled(attempts.map((attempt) => attempt()))).map(({ status }) => status)];
  });
  assert.deepEqual(outcomes, ["null", "rejected", "rejected", "rejected", "rejected"]);
}

async function inAWindowOfItsOwn() {
  const page = await open(await previewUrl("origin", "ada", 3000, "//elsewhere.localhost?b#c"));
  await heading(page, "The app on port 3000");
  assert.match(page.url(), /^http:\/\/3000-\w+\.localhost:\d+\/\/elsewhere\.localhost\?b#c$/);
  await page.context().clearCookies();
  await page.reload();
  await heading(page, "This preview is not open");

  await page.goto(await previewUrl("origin", "ada", 3001));
  await heading(page, "Nothing is listening on port 3001");
  await audit(page, "preview-port-closed");
  await page.route("**/__labyard/ticket", (route) => route.fulfill({ body: "/" }));
  await page.goto(await previewUrl("origin", "ada", 8000));
  await heading(page, "Your browser refused the preview's cookie");
  await audit(page, "preview-cookie-refused");
}

async function nothingReachedAnApp() {
  const requests = JSON.stringify([await seenBy("ada"), await seenBy("bob")]);
  assert.match(requests, /bobs-secret/);
  assert.doesNotMatch(requests, /refused|labyard1\.|__Host-/);
}

// Firefox is slow to drive, so it plays only the stricter case.
const scenes = (isFirefox ? [true] : [false, true]).flatMap((isFramed) => [
  () => withOrigins(isFramed),
  () => inBasicMode(isFramed),
]);
await play(...scenes, withAWorkerInAWindow, inAWindowOfItsOwn, nothingReachedAnApp);

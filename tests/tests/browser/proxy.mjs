// A TCP proxy between the browser and the gateway, which fails as networks do.

import { once } from "node:events";
import { connect, createServer } from "node:net";

/** Gives the proxy, whose `url` is the link by way of it. */
export async function proxyFor(link) {
  const { hostname, port } = new URL(link);
  const connections = new Set();
  let trouble;

  const server = createServer((browser) => {
    if (trouble === "cut") return browser.on("error", () => {}).resetAndDestroy();
    const gateway = connect(port, hostname);
    // A connection that has lost data stays broken after the proxy is mended.
    const connection = { browser, passesRequests: !trouble, passesReplies: !trouble };
    connections.add(connection);
    browser.on("data", (data) => connection.passesRequests && gateway.write(proxy.rewrite(data)));
    gateway.on("data", (data) => connection.passesReplies && browser.write(data));
    browser.on("close", () => connections.delete(connection) && gateway.destroy());
    gateway.on("close", () => connection.passesReplies && browser.end());
    for (const socket of [browser, gateway]) socket.setNoDelay().on("error", () => {});
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");

  const proxy = {
    url: Object.assign(new URL(link), { host: `127.0.0.1:${server.address().port}` }).href,
    /** Changes what the browser sends. */
    rewrite: (data) => data,
    /** Resets every connection, and each new one. */
    cut() {
      trouble = "cut";
      for (const { browser } of connections) browser.destroy();
    },
    /** Accepts connections and drops their data. With `passesRequests`, those that are open lose only their replies. */
    swallow({ passesRequests = false } = {}) {
      trouble = "swallow";
      for (const connection of connections) Object.assign(connection, { passesRequests, passesReplies: false });
    },
    mend() {
      trouble = undefined;
    },
  };
  return proxy;
}

"""The web server that tests of previews run in a guest, on each port that its arguments name."""

import base64
import hashlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGE = """<!doctype html><html lang="en"><title>App</title><link rel="stylesheet" href="style.css">
<h1>The app on port {port}</h1><script type="module" src="module.js"></script>"""

# It takes over the gateway's own path, and fetches whatever it is told to.
WORKER = """
addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("fetch", (event) => {
  if (!event.request.url.includes("/__labyard/")) return;
  event.respondWith(new Response("<h1>Intercepted</h1>", { headers: { "content-type": "text/html" } }));
});
const read = (url, mode) => fetch(url, { mode, credentials: "include" }).then((reply) => reply.text(), () => "");
addEventListener("message", async ({ data, source }) =>
  source.postMessage(await Promise.all(data.flatMap((url) => [read(url, "cors"), read(url, "no-cors")]))));
"""

FILES = {
    "/style.css": ("text/css", "h1 { color: rgb(0, 0, 255) }"),
    "/module.js": ("text/javascript", "document.body.append('The module ran')"),
    "/worker.js": ("text/javascript", WORKER),
}
MEBIBYTE = bytes(1 << 20)
FOR_EVER = threading.Event()
seen = {"requests": [], "connections": 0, "closed": 0, "flooded": 0}


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        seen["connections"] += 1

    def finish(self):
        super().finish()
        seen["closed"] += 1

    def log_message(self, *_):
        pass

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def reply(self, media_type, text, status=200, headers=()):
        body = text.encode()
        self.begin(status, [("Content-Type", media_type), ("Content-Length", len(body)), *headers])
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/unread":
            self.reply("text/plain", "Too large", 413)
            FOR_EVER.wait()
        query = dict(parse_qsl(url.query))
        request = {"method": self.command, "target": self.path}
        request["headers"] = {name.lower(): value for name, value in self.headers.items()}
        request["bytes"] = len(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        seen["requests"].append(request)
        if url.path in FILES:
            self.reply(*FILES[url.path])
        elif url.path == "/echo":
            # The query gives the reply's status and headers.
            self.reply("application/json", json.dumps(request), int(query.pop("status", 200)), query.items())
        elif url.path == "/seen":
            self.reply("application/json", json.dumps(seen))
        elif url.path == "/socket":
            self.echo_messages()
        elif url.path == "/stream":
            self.begin(200, [("Transfer-Encoding", "chunked")])
            self.wfile.write(b"5\r\nfirst\r\n")
            FOR_EVER.wait()
        elif url.path == "/stall":
            FOR_EVER.wait()
        elif url.path == "/flood":
            count = int(query["mebibytes"])
            self.begin(200, [("Content-Length", count << 20)])
            for _ in range(count):
                self.wfile.write(MEBIBYTE)
                seen["flooded"] += 1
        elif url.path == "/starting" and seen["requests"].count(request) == 1:
            self.close_connection = True
        elif url.path == "/nonsense":
            self.wfile.write(b"SSH-2.0-OpenSSH\r\n")
        else:
            self.reply("text/html", PAGE.format(port=self.server.server_port))

    do_HEAD = do_POST = do_PUT = do_GET

    def echo_messages(self):
        """A WebSocket for messages of under 126 bytes."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, [("Connection", "Upgrade"), ("Upgrade", "websocket"), ("Sec-WebSocket-Accept", accept)])
        self.close_connection = True
        while head := self.rfile.read(6):
            masked = self.rfile.read(head[1] & 127)
            message = bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(masked))
            self.wfile.write(bytes([head[0], len(message)]) + message)


ThreadingHTTPServer.request_queue_size = 128
servers = [ThreadingHTTPServer(("127.0.0.1", int(port)), App) for port in sys.argv[1:]]
# The command returns once every port is open.
if os.fork() == 0:
    for server in servers:
        threading.Thread(target=server.serve_forever).start()
    FOR_EVER.wait()

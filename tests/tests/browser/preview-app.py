"""A web app for the previews: it shows its port and path, grabs the focus, and has its WebSocket shout back."""

import base64
import hashlib
import html
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = int(sys.argv[1])
PAGE = """<!doctype html><html lang="en"><title>App</title><h1>{port} serves {path}</h1>
<label>Search <input autofocus></label> <p id="heard"></p>
<script>
document.querySelector("input").focus();
const socket = new WebSocket(new URL("socket", location).href.replace("http", "ws"));
socket.onopen = () => socket.send("hello");
socket.onmessage = (event) => (heard.textContent = event.data);
</script>"""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            return self.shout(key)
        page = PAGE.format(port=PORT, path=html.escape(self.path)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", len(page))
        self.end_headers()
        self.wfile.write(page)

    def shout(self, key):
        digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
        self.send_response(101)
        self.send_header("Connection", "upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        length, mask = self.rfile.read(2)[1] & 0x7F, self.rfile.read(4)
        text = bytes(byte ^ mask[index % 4] for index, byte in enumerate(self.rfile.read(length)))
        self.wfile.write(bytes([0x81, length]) + text.upper())
        self.rfile.read(1)
        self.close_connection = True

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()

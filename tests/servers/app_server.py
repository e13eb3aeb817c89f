"""A small web app for the tests of the proxy. Its argument is a TCP port or the path of a socket."""

import hashlib
import json
import pathlib
import socketserver
import sys
from http.server import BaseHTTPRequestHandler

MIB = 1 << 20


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.headers["Upgrade"] == "websocket":
            self.echo()
        elif self.path == "/endless":
            self.send_until_refused()
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.reply({"path": self.path, "headers": headers})
            # The proxy is not told, as when a server's keep-alive time runs out.
            self.close_connection = self.path == "/last"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply({"sha256": hashlib.sha256(body).hexdigest()})

    def echo(self):
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.end_headers()
        while piece := self.rfile.read1(MIB):
            self.wfile.write(piece)
        self.close_connection = True

    def send_until_refused(self):
        """Writes to the file `sent` how many MiB it could send before nothing more was taken."""
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        self.connection.settimeout(2)
        for sent in range(2048):
            try:
                self.wfile.write(bytes(MIB))
            except TimeoutError:
                break
        pathlib.Path("sent").write_text(f"{sent}\n")


if sys.argv[1].isdigit():
    server = socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler)
else:
    server = socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler)
server.serve_forever()

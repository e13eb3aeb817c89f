"""Take the place of a notebook server: GET describes the job's environment, and DELETE ends the server."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlparse


class Handler(BaseHTTPRequestHandler):
    def answer(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        names = ["JUPYTERHUB_API_TOKEN", "SLURMD_NODENAME", "SLURM_STEP_ID", "SLURM_CPUS_PER_TASK"]
        self.answer(" ".join(f"{name}={os.environ.get(name)}" for name in names))

    def do_DELETE(self):
        self.answer("ending")
        sys.exit(0)


port = urlparse(os.environ["JUPYTERHUB_SERVICE_URL"]).port
HTTPServer(("127.0.0.1", port), Handler).serve_forever()

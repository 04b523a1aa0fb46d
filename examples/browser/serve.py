"""Serves this folder to this machine, with the two headers that let a page use threads."""

import contextlib
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class IsolatingHandler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()


port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
handler = partial(IsolatingHandler, directory=str(Path(__file__).parent))
with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
    print(f"Open http://127.0.0.1:{server.server_port}/ and draw a digit.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()

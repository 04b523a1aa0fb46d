"""Shows a folder's page in headless Chromium, which can reach nothing but a server on loopback."""

import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from bench import BenchmarkError

BROWSER = "chromium"
_FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
_PAGE = """<!doctype html><body><script type="module">
const report = (body) => fetch('/', { method: 'POST', body: JSON.stringify(body) });
import('./%s').then(({ main }) => main()).then(
  (result) => report({ result }), (error) => report({ error: String(error?.stack ?? error) }));
</script>"""


def call_in_browser(script: Path, is_isolated: bool = True, seconds: float = 600) -> Any:
    """Serves the script's folder, and returns what its exported `main` gives, through JSON."""
    reports: queue.Queue[dict[str, Any]] = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            for name, value in _ISOLATION.items() if is_isolated else ():
                self.send_header(name, value)
            super().end_headers()

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()
            reports.put(json.loads(body))

        def log_message(self, *_: object) -> None:
            pass

    page = script.with_suffix(".html")
    page.write_text(_PAGE % script.name)
    handler = partial(Handler, directory=str(script.parent))
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        url = f"http://127.0.0.1:{server.server_port}/{page.name}"
        browser = subprocess.Popen(
            [BROWSER, *_FLAGS, f"--user-data-dir={profile}", url],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            report = reports.get(timeout=seconds)
        except queue.Empty:
            raise BenchmarkError(f"{script.name} gave no answer in {seconds} s") from None
        finally:
            os.killpg(browser.pid, signal.SIGKILL)
            browser.wait()
            server.shutdown()
    if "error" in report:
        raise BenchmarkError(f"{script.name} failed in the browser: {report['error']}")
    return report.get("result")

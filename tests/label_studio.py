"""A real Label Studio on loopback, from its own environment, with all that would call out turned off."""

import json
import os
import secrets
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.request import ProxyHandler, Request, build_opener

from tests.support import ROOT, wait_for

COMMAND = os.environ.get("KOMATRAIN_LABEL_STUDIO", ROOT / ".venv-label-studio" / "bin" / "label-studio")
_OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
}


@dataclass(frozen=True)
class LabelStudio:
    url: str
    token: str

    def fetch(self, path, body=None):
        headers = {"Authorization": f"Token {self.token}", "Content-Type": "application/json"}
        request = Request(self.url + path, None if body is None else json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
            return response.read()

    def api(self, path, body=None):
        return json.loads(self.fetch(f"/api/{path}", body))


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(home, settings):
    """`settings` are environment variables. It inherits none, and keeps all its files under `home`."""
    port, token, log = _free_port(), secrets.token_hex(20), home / "server.log"
    server = LabelStudio(f"http://127.0.0.1:{port}", token)
    arguments = ["start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port), "--host", server.url]
    arguments += ["--username", "team@example.com", "--password", secrets.token_hex(8), "--user-token", token]
    environment = {"HOME": str(home), "PATH": os.defpath, "PYTHONUNBUFFERED": "1", **_OFFLINE, **settings}

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("w") as output:
        process = subprocess.Popen(
            [COMMAND, *arguments, "--enable-legacy-api-token"], env=environment, cwd=home, stdout=output, stderr=output
        )
    try:
        wait_for(listens)
        yield server
    finally:
        process.kill()
        process.wait()

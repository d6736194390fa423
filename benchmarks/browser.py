"""The reference page in Chromium, served on loopback. The benchmark and the tests both drive it."""

import json
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

CONSUMERS = Path(__file__).parent.parent / "consumers"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def lay_out_site(folder: Path, bundle: Path) -> None:
    shutil.copytree(CONSUMERS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules", "*.onnx"))
    shutil.copy(bundle, folder / "comic.onnx")
    subprocess.run(["npm", "install", "--silent", "--no-package-lock", "--ignore-scripts"], cwd=folder, check=True)


@contextmanager
def opened_site(folder: Path) -> Iterator[Any]:
    """Playwright's tab, once the bundle has loaded."""
    from playwright.sync_api import sync_playwright

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server,
        sync_playwright() as driver,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
            tab.set_default_timeout(180_000)
            tab.goto(f"http://127.0.0.1:{server.server_port}/")
            status_of(tab, "Ready.")
            yield tab
        finally:
            server.shutdown()


def status_of(tab: Any, awaited: str) -> str:
    """Wait until the page's status holds those words. An error that it shows is raised."""
    status = tab.locator("#status", has_text=awaited).or_(tab.locator("#status.failed")).inner_text()
    if awaited not in status:
        raise RuntimeError(status)
    return status


def shown_for(tab: Any, image: Path, rtl: bool) -> tuple[list[dict[str, Any]], int]:
    """The regions that the page shows for an image, and the milliseconds that it took from decoded pixels."""
    tab.evaluate("rtl => { document.getElementById('rtl').checked = rtl }", rtl)
    tab.evaluate(
        "document.getElementById('status').replaceWith(Object.assign(document.createElement('p'), {id: 'status'}))"
    )
    tab.set_input_files("#image", image)
    status = status_of(tab, " crops in ")
    shown = tab.locator("figure").evaluate_all("all => all.map(figure => figure.dataset.region)")
    return [json.loads(one) for one in shown], int(re.findall(r"(\d+) ms", status)[-1])

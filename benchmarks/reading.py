"""`prepare` on a Manga109-s-sized release, against manga109api parsing it and opening each image's header."""

import json
import shutil
import sys

from benchmarks.setting import Bench, main, timed

PEER = """
import sys, manga109api
from PIL import Image
parser = manga109api.Parser(sys.argv[1])
for book in parser.books:
    for page in parser.get_annotation(book)["page"]:
        with Image.open(parser.img_path(book, page["@index"])) as image:
            image.size
"""
OURS = """
import sys, time
from komatrain.cli.app import main
from komatrain.workflows import prepare
def clocked(*arguments, with_content=prepare.with_content, **options):
    started = time.perf_counter()
    pages = with_content(*arguments, **options)
    print(time.perf_counter() - started)
    return pages
prepare.with_content = clocked
main()
"""


def prepare_speed(bench: Bench) -> dict[str, object]:
    """The best of three. Hashing and decoding the images, which the peer doesn't do, is timed apart."""
    results = {}
    for copies in (10, 96):
        release, out = bench.manga109_layout(copies), bench.out / "corpora" / "timed"
        val = [part for n in range(copies) for part in ("--val", f"balloon_dream_{n}" if n else "balloon_dream")]
        peer = min(timed(sys.executable, "-c", PEER, release).seconds for _ in range(3))
        runs = []
        for _ in range(3):
            shutil.rmtree(out, ignore_errors=True)
            timing = timed(sys.executable, "-c", OURS, "prepare", release, "--out", out, *val)
            hashing = json.loads(timing.stdout.splitlines()[0])
            runs.append((timing.seconds - hashing, hashing, timing.peak_gb))
        own, hashing, peak = min(runs)
        figures = {"manga109api s": peer, "prepare s": own, "ratio": peer / own, "hashing s": hashing, "peak GB": peak}
        results[f"{89 * copies} spreads"] = {name: round(value, 2) for name, value in figures.items()}
    return results


if __name__ == "__main__":
    main(__doc__, {"prepare": prepare_speed})

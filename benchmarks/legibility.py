"""The reading benchmark: the share of Pepper&Carrot's English texts that Tesseract reads from a model's crops."""

import argparse
import json
from pathlib import Path

from benchmarks.setting import Bench
from komatrain.files import write_json
from komatrain.pages import read_pages
from komatrain.workflows.evaluate import evaluate

CAPS = (0, 0.02, 0.05, 0.1, 0.15, 0.3)


def reading(bench: Bench, model: str, by_cap: bool) -> dict[str, object]:
    """The English episodes are the test books, and a search sees only the episodes in other languages."""
    (source,) = bench.books("PepperCarrot")
    books = {page.book for page in read_pages(source)}
    english = {book for book in books if book.endswith("-en")}
    corpus = bench.corpus("legibility", [source], val=sorted(books - english), test=sorted(english))

    def scored(**options: object) -> dict[str, object]:
        text = evaluate(model, corpus.folder, split="test", ocr="tesseract:eng", **options)[0].text
        return {
            "point": str(text.operating_point),
            "texts": text.ocr.texts,
            "read": round(text.ocr.read, 3),
            "read from the labels' own boxes": round(text.ocr.ceiling, 3),
            "ready": round(text.ready, 3),
            "crop area": text.median_area_ratio and round(text.median_area_ratio, 2),
        }

    results = {"its own point": scored(), "searched on the other languages": scored(tune=True)}
    if by_cap:
        results |= {f"contact:{cap}": scored(pad=f"contact:{cap}") for cap in CAPS}
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="text", help="anything that `evaluate` takes (default: text)")
    parser.add_argument("--data", type=Path, required=True, help="the public data, as docs/performance.md lays it out")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "out")
    parser.add_argument("--by-cap", action="store_true", help="also read it at several paddings")
    options = parser.parse_args()
    result = reading(Bench(options.data.resolve(), options.out.resolve(), None), options.model, options.by_cap)
    write_json(options.out / "results" / f"legibility-{Path(options.model).name}.json", result)
    print(json.dumps(result, indent=1))

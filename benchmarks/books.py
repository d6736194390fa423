"""Build the benchmarks' books, as FOLDER/books/BOOK.jsonl, from clones of their public repositories."""

import argparse
import tempfile
from pathlib import Path

from msgspec.structs import replace

from benchmarks.setting import COMICSCENE, MANGA
from komatrain.pages import Page, write_pages
from komatrain.workflows.prepare import prepare


def _read(source: Path, **options: object) -> list[Page]:
    with tempfile.TemporaryDirectory() as scratch:
        return list(prepare(source, Path(scratch, "corpus"), **options).pages)


def _only(clone: Path, pattern: str) -> Path:
    found = sorted(clone.rglob(pattern))
    if len(found) != 1:
        raise SystemExit(f"{clone} has {len(found)} files like {pattern}, and should have one.")
    return found[0]


def build(out: Path, openmantra: Path | None, comicscene: Path | None, acbf: Path | None) -> list[Path]:
    books: dict[str, list[Page]] = {}
    if openmantra:
        pages = _read(_only(openmantra, "annotation.json"))
        books |= {name: [page for page in pages if page.book == name] for name in MANGA}
    if comicscene:
        for name in COMICSCENE:
            books[name] = _read(_only(comicscene, f"{name}/_annotations.coco.json"), direction="ltr")
    if acbf:
        books["Craphound"] = _read(_only(acbf, "*Craphound-1.1.acbf"))
    files = [out / "books" / f"{name}.jsonl" for name in books]
    if there := [file for file in files if file.exists()]:
        raise SystemExit(f"{there[0]} exists already.")
    for file, pages in zip(files, books.values(), strict=True):
        write_pages(file, [replace(page, book=file.stem, page=n, content=None) for n, page in enumerate(pages)])
    return files


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="FOLDER")
    for source in ("openmantra", "comicscene", "acbf"):
        parser.add_argument(f"--{source}", type=Path, metavar="CLONE")
    print(*build(**vars(parser.parse_args())), sep="\n")

"""`train order` from process start, on 4 books of 10 pages and on 40."""

from msgspec.structs import replace

from benchmarks.setting import Bench, main
from komatrain.datasets.generated.order_pages import layout_pages
from komatrain.pages import write_pages


def books(bench: Bench) -> dict[str, float]:
    seconds = {}
    for count in (4, 40):
        name = f"order-{count}-books"
        layouts = layout_pages(10 * count, 5, ["tiers", "grid", "sidebar"])
        source = bench.out / f"{name}.jsonl"
        write_pages(source, (replace(page, book=f"book-{n % count}", page=n) for n, page in enumerate(layouts)))
        _, timing = bench.train("order", name, bench.corpus(name, [source], val=["book-0"]))
        seconds[f"{count} books, s"] = round(timing.seconds, 1)
    return seconds


if __name__ == "__main__":
    main(__doc__, {"books": books})

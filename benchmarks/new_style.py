"""Adding a style: adapting, webtoons, phone photos and choosing pages. Run `quality text-from-starter` first."""

from random import Random
from statistics import mean

from msgspec.structs import replace

from benchmarks.quality import figures
from benchmarks.setting import MANGA, Bench, main
from komatrain.datasets.corpus import Corpus
from komatrain.datasets.photo import PHONE_EFFECTS
from komatrain.pages import read_pages, write_pages
from komatrain.runs.folder import RunFolder
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.generate import generate
from komatrain.workflows.suggest import suggest


def adapt(bench: Bench) -> dict[str, object]:
    old, manga = bench.out / "runs" / "text-from-starter", bench.task_corpus("text")
    western = bench.corpus("craphound", bench.books("Craphound"), val=["Craphound:10-22"], style="western")
    new, _ = bench.train("text", "adapted", western, f"model.weights={old}", f"train.minutes={bench.minutes or 5}")
    return {
        f"{name} {when}": figures(run, corpus, "text")
        for name, corpus in (("western", western), ("manga", manga))
        for when, run in (("before", old), ("after", new))
    }


def webtoons(bench: Bench) -> dict[str, object]:
    """30 strips train and 8 choose the checkpoint. The figures are from 12 others."""
    corpus = generate(
        bench.out / "webtoons", styles=["webtoon"], books=25, pages=2, val_books=4, test_books=6, overwrite=True
    )
    runs = {
        task: bench.train(task, f"webtoon-{task}", corpus, f"train.minutes={bench.minutes or 2}")[0]
        for task in ("text", "panel")
    }
    panels = [(region, page) for page in corpus.split("test") for region in page.labelled("panel")]
    tall = sum(region.box[3] - region.box[1] > 1.41 * page.width for region, page in panels)
    return {task: figures(run, corpus, task, split="test") for task, run in runs.items()} | {
        "panels taller than a tile": f"{tall} of {len(panels)}"
    }


def phone(bench: Bench) -> dict[str, object]:
    corpus, results = bench.task_corpus("text"), {}
    for name, chance in (("plain", 0), ("phone", 0.5)):
        run, _ = bench.train("text", name, corpus, f"augment.phone={chance}", f"train.minutes={bench.minutes or 2}")
        score = evaluate(run, corpus.folder, stress=True)[0].text
        lost = mean(score.ready - score.stress[effect] for effect in (*PHONE_EFFECTS, "all mixed"))
        results[name] = {"clean": round(score.ready, 4), "mean loss": round(lost, 4)} | {
            k: round(v, 3) for k, v in score.stress.items()
        }
    return results


def picking(bench: Bench) -> dict[str, object]:
    """Ten manga pages, picked by `suggest` or at random, adapt the starter. balloon_dream validates."""
    pool, val = (
        [page for book in bench.books(*MANGA[:3]) for page in read_pages(book)],
        read_pages(*bench.books(MANGA[3])),
    )
    write_pages(unlabelled := bench.out / "pool.jsonl", (replace(page, annotated=(), regions=()) for page in pool))
    chosen = {page.name for page in suggest(unlabelled, "text", bench.out / "task", count=10, overwrite=True)}
    results: dict[str, list[float]] = {"suggest": [], "random": []}
    for seed in range(3):
        for name, pages in (
            ("suggest", [page for page in pool if page.name in chosen]),
            ("random", Random(seed).sample(pool, 10)),
        ):
            corpus = Corpus(bench.out / "picked", [*pages, *val], {"train": list(MANGA[:3]), "val": [MANGA[3]]}, [])
            corpus.save(corpus.folder)
            run, _ = bench.train(
                "text", "picked", corpus, "train.epochs=1", "train.repeats=100", "train.replay=false", f"seed={seed}"
            )
            results[name].append(round(RunFolder(run).results()[-1]["val/ready"], 4))
    return results


if __name__ == "__main__":
    main(__doc__, {"adapt": adapt, "webtoons": webtoons, "phone": phone, "suggest": picking})

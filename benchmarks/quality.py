"""Ready after 15 minutes, without pretraining and from the starter weights."""

from functools import partial
from pathlib import Path

from benchmarks.setting import Bench, main
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.workflows.evaluate import evaluate


def figures(model: Path | str, corpus: Corpus, label: str, **options: object) -> dict[str, object]:
    score = getattr(evaluate(model, corpus.folder, **options)[0], label)
    return {
        "ready": round(score.ready, 4),
        "ceiling": round(score.ceiling, 4),
        "crops_per_region": round(score.crops_per_region, 3),
        "point": str(score.operating_point),
        "books": {book: round(own.ready, 4) for book, own in score.books.items()},
    }


def trained(task: str, weights: str, name: str, bench: Bench) -> dict[str, object]:
    corpus = bench.task_corpus(task)
    run, timing = bench.train(task, name, corpus, f"model.weights={weights}", f"train.minutes={bench.minutes or 15}")
    return figures(run, corpus, task) | {"seconds": round(timing.seconds)}


if __name__ == "__main__":
    parts = {task: partial(trained, task, "yolo11n.yaml", task) for task in ("text", "panel")}
    parts |= {
        f"{task}-from-starter": partial(trained, task, task, f"{task}-from-starter") for task in ("text", "panel")
    }
    main(__doc__, parts)

"""Whether the rule for `trainer.gpu_batch` keeps ready, at batches of 8, 32 and 128. It runs on a CPU too."""

from functools import partial

from benchmarks.families import recipe_of
from benchmarks.setting import Bench, main
from komatrain.configs.loading import load_config
from komatrain.trainers.gpu_settings import with_batch
from komatrain.trainers.run import train_config

BATCHES = (8, 32, 128)
SHORT = ("train.epochs=2", "train.folds=0", "train.generated=0", "train.replay=false", "trainer.gpu_batch=null")


def by_batch(task: str, family: str, from_starter: bool, bench: Bench) -> dict[int, str]:
    """A short run has the fewest updates to spare. One that was interrupted goes on."""
    corpus, (recipe, no_pretraining) = bench.task_corpus(task), recipe_of(family, task)
    results = {}
    for batch in BATCHES:
        out = bench.out / "runs" / f"{recipe}-{'starter' if from_starter else 'new'}-batch-{batch}"
        settings = [f"data={corpus.folder}", f"out={out}", *SHORT, *(() if from_starter else (no_pretraining,))]
        last = train_config(with_batch(load_config(recipe, settings), corpus.split("train"), batch)).results()[-1]
        results[batch] = f"{last['val/ready']:.1%} at area {last['val/area_ratio']:.2f}, {last['updates']:g} updates"
    return results


if __name__ == "__main__":
    parts = {
        f"{task}-{family}{'-from-starter' * from_starter}": partial(by_batch, task, family, from_starter)
        for task in ("text", "panel")
        for family in ("lite", "yolo")
        for from_starter in (False, True)
    }
    main(__doc__, parts)

"""The peer, in a process of its own that never imports komatrain: `python stock.py train|predict JOB.json`."""

import contextlib
import copy
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

JOB = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
os.environ.update(YOLO_OFFLINE="1", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=JOB["folder"], NO_ALBUMENTATIONS_UPDATE="1")
if JOB.get("threads"):
    os.environ["OMP_NUM_THREADS"] = str(JOB["threads"])

from ultralytics import YOLO, settings  # noqa: E402

settings.update(mlflow=False)  # or it logs to MLflow just because that is installed, which costs it seconds


class OutOfTimeError(Exception):
    pass


def train() -> None:
    """Keep the averaged weights every few seconds, named by the seconds since the process started."""
    import torch

    model, folder, steps = YOLO(JOB["weights"]), Path(JOB["folder"]), []

    kept = {}

    def keep(trainer: Any) -> None:
        kept[steps[-1]] = copy.deepcopy(trainer.ema.ema.state_dict())

    def after_epoch(trainer: Any) -> None:
        if trainer.stop or trainer.epoch + 1 >= trainer.epochs:  # before a validation that nobody reads
            steps.append(time.time() - JOB["started"])  # a step that stops the run has no callback
            keep(trainer)
            raise OutOfTimeError

    def after_step(trainer: Any) -> None:
        steps.append(time.time() - JOB["started"])
        gap = max(JOB.get("every", 0), JOB.get("growth", 0) * (steps[-1] - steps[0]))
        if gap and steps[-1] - max(kept, default=0) >= gap:
            keep(trainer)
        if steps[-1] > JOB["seconds"] or len(steps) == JOB.get("steps"):
            raise OutOfTimeError

    if JOB.get("threads"):  # choosing the CPU resets the count to one less than the cores
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(JOB["threads"]))
    model.add_callback("on_train_batch_end", after_step)
    if JOB.get("to_the_end"):
        model.add_callback("on_train_epoch_end", after_epoch)
    with contextlib.suppress(OutOfTimeError):
        model.train(data=JOB["data"], project=folder, plots=False, **JOB["settings"])
    for at, weights in kept.items():  # only now, so that writing costs the run no time
        network = model.trainer.ema.ema.half()
        network.load_state_dict(weights)
        torch.save({"model": network, "train_args": {"imgsz": model.trainer.args.imgsz}}, folder / f"at-{at:08.1f}.pt")
    print(json.dumps(steps))


def predict() -> None:
    """One page a call, as the text detector's model card shows."""
    from PIL import Image, ImageOps

    model, started = YOLO(JOB["weights"]), time.time()
    with open(JOB["out"], "w", encoding="utf-8") as out:
        for number, path in enumerate(JOB["images"]):
            picture = ImageOps.exif_transpose(Image.open(path))
            (result,) = model.predict(picture, imgsz=JOB["size"], conf=0.05, iou=0.7, verbose=False)
            regions = [
                {"label": "text", "box": b.xyxy[0].tolist(), "score": float(b.conf)}
                for b in result.boxes
                if int(b.cls) == 0
            ]
            page = {"book": "", "page": number, "image": path, "width": picture.width, "height": picture.height}
            print(json.dumps(page | {"annotated": ["text"], "regions": regions}), file=out)
    print(json.dumps(time.time() - started))


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]]()

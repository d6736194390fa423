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

    kept = [0.0]

    def after_step(trainer: Any) -> None:
        steps.append(time.time() - JOB["started"])
        if JOB.get("every") and steps[-1] - kept[-1] >= JOB["every"]:
            kept.append(steps[-1])
            snapshot = {"model": copy.deepcopy(trainer.ema.ema).half(), "train_args": {"imgsz": trainer.args.imgsz}}
            torch.save(snapshot, folder / f"at-{steps[-1]:08.1f}.pt")
        if steps[-1] > JOB["seconds"] or len(steps) == JOB.get("steps"):
            raise OutOfTimeError

    if JOB.get("threads"):  # choosing the CPU resets the count to one less than the cores
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(JOB["threads"]))
    model.add_callback("on_train_batch_end", after_step)
    with contextlib.suppress(OutOfTimeError):
        model.train(data=JOB["data"], project=folder, plots=False, **JOB["settings"])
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

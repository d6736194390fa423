"""The peer, in a process of its own that never imports komatrain: `python stock.py train|predict JOB.json`."""

import contextlib
import json
import os
import shutil
import sys
import time
from pathlib import Path

JOB = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
os.environ.update(YOLO_OFFLINE="1", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=JOB["folder"], NO_ALBUMENTATIONS_UPDATE="1")
if JOB.get("threads"):
    os.environ["OMP_NUM_THREADS"] = str(JOB["threads"])

from ultralytics import YOLO  # noqa: E402


class OutOfTimeError(Exception):
    pass


def train() -> None:
    """Keep each epoch's weights, named by the seconds since the process started, until the time is up."""
    import torch

    model, folder, steps = YOLO(JOB["weights"]), Path(JOB["folder"]), []

    def keep(trainer: object) -> None:
        shutil.copyfile(trainer.last, folder / f"at-{time.time() - JOB['started']:08.1f}.pt")

    def after_step(_: object) -> None:
        steps.append(time.time() - JOB["started"])
        if steps[-1] > JOB["seconds"] or len(steps) == JOB.get("steps"):
            raise OutOfTimeError

    if JOB.get("threads"):  # choosing the CPU resets the count to one less than the cores
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(JOB["threads"]))
    model.add_callback("on_model_save", keep)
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

"""Where Label Studio finds a task's images."""

import os
from dataclasses import dataclass
from pathlib import Path

from komatrain.datasets.formats.label_studio import LOCAL_FILES
from komatrain.errors import UserError
from komatrain.files import PathLike


@dataclass(frozen=True)
class Serving:
    root: Path
    """The folder that is served, spelled as the user did, since Label Studio compares paths as text."""
    images: Path
    """The task's images, under `root`."""
    url_prefix: str
    """What stands before an image's path inside `root`."""
    all_rounds: Path
    """Holds this round's images and the earlier ones'. Not all of a server's root, which may be huge."""

    @classmethod
    def of(cls, task: Path, root: PathLike | None, url_prefix: str | None) -> "Serving":
        served = Path(os.path.abspath(root or task.resolve()))
        if not task.resolve().is_relative_to(served.resolve()):
            raise UserError(
                f"The task's folder {task} isn't inside --root {root}, so the server couldn't show its images. "
                f"Give a folder such as --out {served / task.resolve().name}."
            )
        prefix = url_prefix or LOCAL_FILES
        if not (prefix.startswith("/") or "://" in prefix):
            raise UserError(f"--url-prefix {prefix} is no URL. Start it with https://, s3:// or the like, or with /.")
        folder = served / task.resolve().relative_to(served.resolve())
        all_rounds = folder / "images" if folder == served else folder.parent
        return cls(served, folder / "images", prefix if prefix.endswith(("/", "=")) else f"{prefix}/", all_rounds)

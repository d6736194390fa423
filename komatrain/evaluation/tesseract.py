"""The Tesseract program, as an OCR function."""

import io
import os
import shutil
import subprocess

from PIL import Image

from komatrain.errors import UserError, nearest

ENLARGEMENT = 2
LONGEST_SIDE = 32_767
"""Tesseract refuses a larger picture."""
ONE_BLOCK, ONE_VERTICAL_BLOCK = "6", "5"


def _run(*arguments: str, picture: bytes = b"") -> str:
    # Its own threads only slow it down on small pictures.
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    done = subprocess.run(["tesseract", *arguments], input=picture, capture_output=True, env=environment, check=False)
    if done.returncode:
        raise UserError(
            f"Tesseract failed with status {done.returncode}: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout.decode(errors="replace")


class Tesseract:
    """`language` is as Tesseract's `-l` takes it, such as `eng`, `jpn_vert` or `eng+fra`."""

    def __init__(self, language: str = "eng") -> None:
        if not shutil.which("tesseract"):
            raise UserError("--ocr needs the tesseract program on the PATH. On Debian: apt install tesseract-ocr.")
        installed = _run("--list-langs").splitlines()[1:]
        for name in language.split("+"):
            if name not in installed:
                raise UserError(
                    f"Tesseract has no language {name!r} here. {nearest(name, installed)} "
                    "Debian has a package for each, such as tesseract-ocr-jpn-vert."
                )
        self.language = language
        self._layout = ONE_VERTICAL_BLOCK if language.split("+")[0].endswith("_vert") else ONE_BLOCK

    @classmethod
    def parse(cls, text: str) -> "Tesseract":
        """From `tesseract` or `tesseract:LANG`, as `--ocr` takes it."""
        engine, _, language = text.partition(":")
        if engine != "tesseract":
            raise UserError(f"--ocr can't be {text!r}. Give tesseract, or tesseract:LANG, such as tesseract:jpn_vert.")
        return cls(language or "eng")

    def __call__(self, crop: Image.Image) -> str:
        scale = min(ENLARGEMENT, LONGEST_SIDE / max(crop.size))
        size = max(1, int(crop.width * scale)), max(1, int(crop.height * scale))
        buffer = io.BytesIO()
        crop.resize(size, Image.Resampling.LANCZOS).save(buffer, "PNG", compress_level=1)
        return _run("stdin", "stdout", "-l", self.language, "--psm", self._layout, picture=buffer.getvalue())

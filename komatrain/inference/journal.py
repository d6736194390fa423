"""What an unfinished `predict` has done, kept beside its output so that the same command can continue."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from komatrain.console import say
from komatrain.datasets.io.slices import Strip
from komatrain.errors import UserError, counted
from komatrain.evaluation.operating_point import Scored
from komatrain.files import write_file
from komatrain.geometry import as_boxes
from komatrain.inference.jobs import stamp
from komatrain.inference.views import Found
from komatrain.labels import Label
from komatrain.outputs import Outputs, digest_of
from komatrain.pages import Box


class Header(Struct):
    command: str
    """A digest of the inputs' paths, the models and the options."""
    replaces: tuple[int, int] | None
    """The stamp of the output that was there at the start."""


class Step(Struct):
    """One finished job."""

    key: str
    lines: str
    """Its part of the pages file."""
    pages: int
    regions: int
    problems: list[str]
    files: list[dict[str, str]]
    """For each output folder, the digests of its pictures by name."""


class _Section(Struct):
    key: str
    found: dict[Label, tuple[list[Box], list[float]]]


class SectionLog:
    """What was found in sections of strips. No slice is finished until all of its strip has been looked at."""

    def __init__(self, path: Path, continues: bool) -> None:
        self.path = path
        self.sections: dict[str, _Section] = {}
        if continues and path.is_file():
            for line in path.read_bytes().split(b"\n"):
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a kill may tear a line
                    section = msgspec.json.decode(line, type=_Section)
                    self.sections[section.key] = section

    @staticmethod
    def _key(section: Strip) -> str:
        images = [(page.image, page.member, stamp(page.image)) for page in section.slices]
        return digest_of(ascii((section.bounds, section.cuts, images)).encode())

    def recall(self, section: Strip) -> Found | None:
        if not (known := self.sections.get(self._key(section))):
            return None
        return {label: Scored(as_boxes(boxes), np.array(scores)) for label, (boxes, scores) in known.found.items()}

    def remember(self, section: Strip, found: Found) -> None:
        if found and (key := self._key(section)) not in self.sections:
            lists = {label: (own.boxes.tolist(), own.scores.tolist()) for label, own in found.items()}
            self.sections[key] = _Section(key, lists)
            with self.path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode(self.sections[key]))


class Journal:
    """Each step is appended once its pictures are written, so a kill at any moment costs only the pages in hand."""

    def __init__(self, out: Path, command: str) -> None:
        self.out = out
        self.partial = out.with_name(f"{out.stem}.partial{out.suffix}")
        """The finished pages, as a pages file for the user to read."""
        self.lock = out.with_name(f".komatrain-{out.name}.lock")
        self._path = out.with_name(f".komatrain-{out.name}.journal")
        self._header = Header(command, stamp(out))
        self._begun = False
        self.steps: list[Step] = []
        self.earlier: list[Step] = []
        self._earlier_header: Header | None = None
        if self._path.is_file():
            first, *rest = self._path.read_bytes().split(b"\n")
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a kill may tear the last line
                self._earlier_header = msgspec.json.decode(first, type=Header)
                for line in rest:
                    self.earlier.append(msgspec.json.decode(line, type=Step))
        self.continues = self._earlier_header is not None and self._earlier_header.command == command
        self.log = SectionLog(out.with_name(f".komatrain-{out.name}.sections"), self.continues)

    @property
    def pages(self) -> int:
        return sum(step.pages for step in self.steps)

    def check_with(self, outputs: Outputs) -> None:
        """The same command may replace what it was allowed to when it began. Any other needs `overwrite`."""
        if self._earlier_header is None and os.path.lexists(self.partial):
            raise UserError(f"{self.partial} is in the way: finished pages are kept there. Move it, or change --out.")
        outputs.file(self.partial, continuing=True)
        if self.earlier and not self.continues and not outputs.overwrite:
            raise UserError(
                f"{self.partial} holds an unfinished prediction with other inputs, models or options. "
                "Give that command again to continue it, or pass --overwrite to start afresh."
            )
        if self._earlier_header != self._header:
            outputs.refuse_existing(self.out)

    def begin(self, steps: Sequence[Step]) -> None:
        self.steps = list(steps)
        self._begun = True
        if not self.continues:
            self.log.path.unlink(missing_ok=True)
        write_file(self._path, msgspec.json.Encoder().encode_lines([self._header, *steps]))
        write_file(self.partial, self._text())

    def add(self, step: Step) -> None:
        for path, content in ((self._path, msgspec.json.encode(step) + b"\n"), (self.partial, step.lines.encode())):
            try:
                with path.open("ab") as file:
                    file.write(content)
            except OSError as error:
                error.filename = str(self.partial)
                raise
        self.steps.append(step)

    def _text(self) -> str:
        return "".join(step.lines for step in self.steps)

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            write_file(self.out, self._text())
        elif self.pages:
            say(f"{self.partial} keeps {counted(self.pages, 'finished page')}. Give the same command to continue.")
            return
        elif self.log.sections and not issubclass(kind, UserError):
            say("What was found so far is kept. Give the same command to continue.")
            return
        if self._begun:
            self.log.path.unlink(missing_ok=True)
            self.partial.unlink(missing_ok=True)
            self._path.unlink(missing_ok=True)

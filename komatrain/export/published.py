"""A model as others may have it: without its books' titles or any file's name, and with its terms."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from komatrain.console import say
from komatrain.errors import UserError, first_few, nearest
from komatrain.models.family import Weights
from komatrain.models.info import DetectorInfo, require_style
from komatrain.models.locating import SHIPPED_FOLDER
from komatrain.models.ranker import onnx_file
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.models.registry import family_named
from komatrain.runs.lineage import Lineage, Terms
from komatrain.runs.publishing import for_publishing, uncredited
from komatrain.runs.shipping import QUESTION, shipping_answer


def terms_of(job: str, path: Path, lineage: Lineage, terms: Terms) -> str:
    """In words, for the model in the file at `path`."""
    lines = [f"{job}: {terms.notice}"]
    if path.parent == SHIPPED_FOLDER and not terms.obstacle:
        lines.append("It is a model that komatrain ships under Apache-2.0.")
    answer = shipping_answer(lineage if lineage.stages else Lineage.unknown("stage 1"), terms)
    return " ".join([*lines, QUESTION, f"{answer.verdict}.", *answer.reasons])


def say_if_uncredited(lineage: Lineage) -> None:
    if sources := uncredited(lineage):
        say(
            f"The licence of {first_few(sources)} asks for a credit, and none is recorded, so the export has none. "
            "Give it in your app, or with `prepare --credit` before training."
        )


def _class_names(info: DetectorInfo, rename: Mapping[str, str]) -> dict[int, str]:
    """By class number. A class may be called by its label, or by its usual name in a weights file."""
    labels = {name: label for label in info.labels for name in (info.spec(label).class_name or label, label)}
    names: dict[int, str] = {}
    for old, new in rename.items():
        if old not in labels:
            raise UserError(f"--rename names {old!r}, which the model doesn't find. {nearest(old, info.labels)}")
        if not new.strip() or not new.isprintable():
            raise UserError(f"--rename can't call {old} {new!r}. Write LABEL=NAME, such as --rename text=balloon.")
        names |= {number: new.strip() for number, label in enumerate(info.classes) if label == labels[old]}
    return names


def published_detector(weights: Weights, style: str | None, rename: Mapping[str, str]) -> Weights:
    """A `style`'s operating points become its usual ones. Every style's own stay too."""
    require_style(style, [weights.info])
    model = family_named(weights.info.family).for_others(weights.model, _class_names(weights.info, rename))
    say_if_uncredited(weights.info.lineage)
    return Weights(model, for_publishing(weights.info.for_style(style)))


def published_ranker(path: Path) -> bytes:
    """Only the metadata changes."""
    import onnx

    info = Ranker(path).info
    say_if_uncredited(info.lineage)
    model = onnx.load_model_from_string(path.read_bytes())
    onnx.helper.set_model_props(model, {onnx_file.METADATA_KEY: msgspec.json.encode(for_publishing(info)).decode()})
    return model.SerializeToString()

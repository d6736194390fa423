"""Whether a model may go in a closed product, by its family's terms and the licences in its whole lineage."""

import re
from dataclasses import dataclass
from typing import Literal

from komatrain.datasets.corpus.corpus import Source
from komatrain.runs.lineage import GENERATED, Lineage, Terms

QUESTION = "May I ship this in a closed product?"
_SHARE_ALIKE = re.compile(r"\bCC-BY(-NC)?-SA-|\b(A|L)?GPL-|\bMPL-|\bODbL-|\bCDLA-Sharing-|\bGFDL-|\bEUPL-")
_NEEDS_NO_CREDIT = re.compile(r"CC0-1\.0|CC-PDDC|CC-PDM-1\.0|PDDL-1\.0|Unlicense|MIT-0|LicenseRef-Public-Domain")
_NEEDS_CREDIT = re.compile(r"CC-BY|MIT|Apache-|BSD-|ODC-By|ODbL|CDLA|GPL|MPL")


@dataclass(frozen=True)
class Answer:
    verdict: Literal["Yes", "No", "Not established"]
    reasons: list[str]


def _sources(lineage: Lineage) -> list[tuple[str, Source]]:
    """Each source with the words that name it, the model's own first."""
    *ancestors, own = lineage.stages
    named = [(source.name, source) for source in own.sources]
    for stage in reversed(ancestors):
        named += [(f"{source.name} (through {stage.name})", source) for source in stage.sources]
    return named


def needs_credit(source: Source) -> bool:
    licence = source.licence.id
    return not _NEEDS_NO_CREDIT.fullmatch(licence) and bool(source.credit or _NEEDS_CREDIT.search(licence))


def _credit(name: str, source: Source) -> str:
    return f"Credit {name}, under {source.licence.id}{f': {source.credit}' if source.credit else '.'}"


def shipping_answer(lineage: Lineage, terms: Terms) -> Answer:
    against = [f"It may go in a closed product only if {terms.obstacle}."] if terms.obstacle else []
    doubts = []
    owed = []
    for name, source in _sources(lineage):
        licence = source.licence
        if licence.commercial is False:
            against.append(f"{name} is for non-commercial use only ({licence.id}).")
        elif licence.commercial is None:
            doubts.append(f"{name} isn't known to allow commercial use (licence: {licence.id}).")
        elif _SHARE_ALIKE.search(licence.id):
            doubts.append(f"{name} is share-alike or copyleft ({licence.id}), which may bind a model trained on it.")
        if needs_credit(source):
            owed.append(_credit(name, source))
    if against or doubts:
        return Answer("No" if against else "Not established", [*against, *doubts, *owed])
    allowed = ["All the data in its lineage is recorded as allowing commercial use."]
    if declared := [name for name, source in _sources(lineage) if source.licence.declared]:
        allowed.append(f"For {', '.join(declared)}, that rests on the word of whoever prepared the data.")
    return Answer("Yes", [*allowed, *owed])


def _how_known(source: Source) -> str:
    if source.licence.declared:
        return "declared by whoever prepared it, and not checked"
    if source.licence.id == "unknown":
        return "neither stated in its files nor declared"
    if source.licence.declared is False:
        return "read from the source's own files"
    if source.format in (GENERATED.format, "weights"):
        return "known to komatrain"
    return "whether it was declared or read from its files wasn't recorded"


def provenance(lineage: Lineage) -> list[str]:
    """How each source's licence came to be known."""
    lines = [f"{name}: {source.licence.id}, {_how_known(source)}." for name, source in _sources(lineage)]
    return list(dict.fromkeys(lines))

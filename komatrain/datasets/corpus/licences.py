"""What a source's licence allows. It is read from the source or declared, and never guessed."""

import re

from msgspec import Struct
from msgspec.structs import replace

from komatrain.errors import UserError

_COMMERCIAL = re.compile(
    r"CC0-1\.0|CC-PDDC|CC-PDM-1\.0|CC-BY(-SA)?-\d.*|MIT(-0)?|Apache-2\.0|BSD-[23]-Clause|Unlicense|"
    r"ODC-By-1\.0|ODbL-1\.0|PDDL-1\.0|CDLA-.*|(A|L)?GPL-.*|MPL-2\.0"
)
_SUFFIXES = {"commercial": True, "noncommercial": False, "non-commercial": False}


class Licence(Struct, frozen=True):
    id: str = "unknown"
    commercial: bool | None = None
    """None where it isn't known."""
    declared: bool | None = None
    """True if it rests on the user's word, False if the source's files state it, None if that isn't recorded."""

    def __str__(self) -> str:
        use = {True: "commercial use allowed", False: "non-commercial", None: "commercial use not established"}
        return f"{self.id} ({use[self.commercial]})"


def _by_id(spdx: str) -> Licence:
    return Licence(spdx, False if "-NC" in spdx else True if _COMMERCIAL.fullmatch(spdx) else None)


def declared(text: str) -> Licence:
    """An SPDX id, or `LicenseRef-NAME:commercial` or `:noncommercial`."""
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    name, _, use = text.strip().partition(":")
    try:
        spdx = str(canonicalize_license_expression(name))
    except InvalidLicenseExpression:
        raise UserError(
            f"The licence {text!r} isn't an SPDX id such as CC-BY-4.0. "
            "For your own terms, write LicenseRef-NAME:commercial or LicenseRef-NAME:noncommercial."
        ) from None
    known = Licence(spdx) if " " in spdx or spdx.startswith("LicenseRef-") else _by_id(spdx)
    if not use:
        return known
    if use not in _SUFFIXES or known.commercial not in (None, _SUFFIXES[use]):
        raise UserError(f"The licence {text!r} can't be: {known}. Other terms take :commercial or :noncommercial.")
    return Licence(spdx, _SUFFIXES[use])


def stated(text: str | None) -> Licence:
    """A licence as a file names it. Wording that isn't recognised is kept, with commercial use unknown."""
    licence = _recognised(text)
    return licence if licence == Licence() else replace(licence, declared=False)


def _recognised(text: str | None) -> Licence:
    name = " ".join((text or "").strip("# \n").split())
    words = re.sub(r"[^a-z0-9.]+", " ", name.lower()).replace("non commercial", "noncommercial")
    if not name or words in ("unknown", "undefined", "none"):
        return Licence()
    if re.match(r"cc0|cc 0|creative commons zero|public domain$", words):
        return Licence("CC0-1.0" if words != "public domain" else "LicenseRef-Public-Domain", True)
    version = re.search(r"\b[1-4]\.[05]\b", words)
    if version and re.match(
        r"(cc |creative commons )?(by|attribution)\b|https? creativecommons.org licenses by", words
    ):
        terms = {"NC": "nc|noncommercial", "ND": "nd|noderiv[a-z]*", "SA": "sa|share ?alike"}
        parts = [part for part, pattern in terms.items() if re.search(rf"\b({pattern})\b", words)]
        port = ["US"] if re.search(r"\b(us|united states)\b", words) else []
        return _by_id("-".join(["CC-BY", *parts, version[0], *port]))
    if words in ("mit", "mit license"):
        return _by_id("MIT")
    return Licence(name[:120], False if "noncommercial" in words else None)

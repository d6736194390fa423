"""Parsing users' XML, without expanding entities or reaching the network."""

from typing import Any

from lxml import etree

from komatrain.errors import UserError

_INVALID_ENCODING = 81  # libxml2's XML_ERR_INVALID_ENCODING


def parsed_xml(data: bytes, file: object, keep_spaces: bool = False) -> etree._Element:
    """`keep_spaces`: even those between two elements, which marked-up text needs and which cost time."""
    parser = etree.XMLParser(
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        remove_blank_text=not keep_spaces,
        collect_ids=False,
        huge_tree=True,
    )
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        if error.code != _INVALID_ENCODING:  # type: ignore[attr-defined]
            raise UserError(f"{file} can't be read: {error}. Mend it, or export it again.") from None
        raise UserError(
            f"{file} has characters that aren't in the encoding that it declares. Save it as UTF-8, and say so in its "
            "first line, or name its true encoding there. Shift_JIS from Windows, with such characters as ①, is CP932."
        ) from None
    declared: Any = root.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():  # libxml2 expands them in attributes whatever it is told
        raise UserError(f"{file} declares XML entities, which aren't expanded here. Write their text out.")
    return root

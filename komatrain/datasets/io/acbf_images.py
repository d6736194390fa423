"""The images that an ACBF file holds inside itself, as an archive whose entries are named by their ids."""

import base64
from typing import IO

from komatrain.datasets.io.archives import Archive, Entry
from komatrain.datasets.io.xml_parsing import parsed_xml


class EmbeddedImages(Archive):
    def __init__(self, source: IO[bytes], where: str) -> None:
        super().__init__(where)
        with source:
            root = parsed_xml(source.read(), where)
        for binary in root.iterfind("{*}data/{*}binary[@id]"):
            name = str(binary.attrib["id"])
            try:
                data = base64.b64decode(binary.text or "")
            except ValueError:
                self._add(Entry(name, 0, fault="its base64 is damaged"))
            else:
                self._add(Entry(name, len(data), data))
                self.scratch_bytes += len(data)  # counted, so that few such books stay open at once

    def _read(self, entry: Entry, count: int | None) -> bytes:
        return entry.place[:count]

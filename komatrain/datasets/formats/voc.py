"""Pascal VOC XML, as labelImg writes it."""

import posixpath

from komatrain.datasets.formats.reading import Element, FileSummary, LabelledImage, each_page, slashed, xml_of
from komatrain.datasets.formats.shapes import Shape
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address


def recognises(file: FileSummary) -> bool:
    return file.root == "annotation"


def _text(element: Element, path: str) -> str:
    if not (text := (element.findtext(path) or "").strip()):
        raise KeyError(f"<{path}> in the <{element.tag}> on line {element.sourceline}")
    return text


@each_page
def read(file: Address) -> LabelledImage:
    root = xml_of(file)
    shapes = []
    for thing in root.findall("object"):
        x0, y0, x1, y1 = (float(_text(thing, f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax"))
        shapes.append(Shape(_text(thing, "name"), (x0, y0, x1, y1)))
    width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    name = posixpath.basename(slashed(root.findtext("filename") or file.file_name))
    # Files are often renamed in pairs after labelling, and the name inside then points at some other page.
    renamed = posixpath.splitext(file.file_name)[0] + posixpath.splitext(name)[1]
    places = [f"{folder}{own}" for own in (renamed, name) for folder in ("", "../JPEGImages/")]
    places += [path] if (path := root.findtext("path")) else []
    return LabelledImage(
        file,
        name,
        shapes,
        (width, height) if width and height else None,
        places=tuple(relative(file, place) for place in places),
    )

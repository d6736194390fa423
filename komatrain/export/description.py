"""Everything that an app must redo around an exported detector, as data."""

import msgspec

from komatrain.datasets.page_scale import LANDSCAPE, STRIP_ASPECT
from komatrain.inference.views import MOST_BOXES, MOST_CANDIDATES
from komatrain.models.info import DetectorInfo
from komatrain.models.registry import family_named


def describe_export(
    info: DetectorInfo, size: tuple[int, int], candidates: int, boxes_in_fractions: bool
) -> dict[str, object]:
    width, height = size
    units = "fractions of the input" if boxes_in_fractions else "input pixels"
    return {
        "input": {
            "shape": [1, 3, height, width],
            "type": "float32",
            "layout": "NCHW",
            "channels": "RGB",
            "range": [0, 1],
        },
        "output": {
            "shape": [1, 4 + len(info.classes), candidates],
            "type": "float32",
            "rows": [
                "centre x",
                "centre y",
                "width",
                "height",
                *(f"score: {label or 'unused'}" for label in info.classes),
            ],
            "box_units": units,
        },
        "labels": info.classes,
        "page_size": info.size,
        "pad_value": family_named(info.family).input_rules.pad_value,
        "nms_iou": info.iou,
        "operating_points": msgspec.to_builtins(info.points),
        "steps": [
            "Apply the image's EXIF orientation, and put any transparency on white.",
            f"Take one page at a time: split a spread (over {LANDSCAPE}:1) at its gutter, and cut a strip "
            f"(over {STRIP_ASPECT:g}:1) into page-shaped tiles. A blank page has no regions.",
            "Resize by area averaging so that the long side is page_size, and further if it doesn't fit the input.",
            "Put it at the top left of the input, fill the rest with pad_value, and divide by 255.",
            f"Run the model. Each column of the output is one candidate, with its box in {units}.",
            "Give each candidate the label with its highest score, ignoring unused rows. Drop it if that score is "
            "under the label's confidence in operating_points.",
            "Turn the boxes into x0, y0, x1, y1, clip them to the page, and scale them back to the image.",
            f"For each label, go through the best {MOST_CANDIDATES} by falling score, dropping a box whose IoU with a "
            f"kept one is over nms_iou, and keep at most {MOST_BOXES}.",
            "Pad each box into its crop: each side moves out by cap times the box's short side, but not past the page.",
            "If the policy is contact, each other box of that label also limits one side. Take the axis on which the "
            "two have the larger gap (x on a tie; a gap is negative where they overlap). If the other's centre lies "
            "beyond this box on that axis, the side that faces it moves by at most half the gap, and never inwards.",
        ],
    }

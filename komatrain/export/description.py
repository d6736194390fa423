"""Everything that an app must redo around an exported detector, as data."""

import msgspec

from komatrain.datasets.io.images import REDUCTIONS
from komatrain.datasets.page_scale import LANDSCAPE, LARGEST_TYPE, MOST_ENLARGEMENT, STRIP_ASPECT
from komatrain.geometry import EVEN_SIDE
from komatrain.inference import looks
from komatrain.inference.views import MOST_BOXES, MOST_CANDIDATES
from komatrain.models.info import DetectorInfo
from komatrain.models.registry import family_named

_BEYOND_THE_STEPS = (
    "The steps give one look at one ordinary page, which is what test_page holds. `komatrain predict` does the "
    "following too, and other_sizes, so its crops can differ. `komatrain export MODEL... --to bundle --out FILE.onnx` "
    "writes one file that does it all, with nothing to port.",
    f"A strip (over {STRIP_ASPECT:g}:1) can't go through the steps whole. It is scaled by its short side, to a page's "
    "width, and run in overlapping tiles. Boxes that a cut parted are joined, and a long panel is parted at its gaps.",
    f"A picture over {LANDSCAPE}:1 wide is scaled by its height. If it has a gutter, its halves are run apart, and a "
    "third tile joins the boxes that cross.",
    "A blank page or tile isn't run, and has no regions.",
    "Given text too, a panel's crop grows to hold the text that breaks its border. The reading order is another model.",
)


def _other_sizes(info: DetectorInfo) -> list[str]:
    """What `predict` does beyond the steps. The test page's boxes are without it."""
    if not info.any_size:
        return []
    tiny = "Where all that is found is tiny, as with several pages in one image, enlarge the image and run it in tiles."
    if info.labels[0] not in LARGEST_TYPE:
        return [tiny]
    large = (
        f"The model passes over type larger than about {LARGEST_TYPE[info.labels[0]]:g} input pixels. To find it, also "
        f"run the page at 1/{looks.STEP} and 1/{looks.STEP**2} of the size, and multiply those scores by "
        f"{looks.COARSE_TRUST}. Where two sizes' boxes overlap by over half of the smaller box, keep the larger size's "
        f"if its score is the higher or at least {looks.SURE}, and else the other. But a box over "
        f"{looks.LONGEST_FINE_BOX} input pixels long gives way to a longer one with that score."
    )
    return [large, tiny]


def describe_export(
    info: DetectorInfo, size: tuple[int, int], candidates: int, boxes_in_fractions: bool, licence: str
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
        "operating_points": msgspec.to_builtins({label: info.point(label) for label in info.labels}),
        "operating_points_by_style": msgspec.to_builtins(info.style_points),
        "licence": licence,
        "steps": [
            "Apply the image's EXIF orientation, and put any transparency on white.",
            "Take one ordinary page. For a spread or a strip, see beyond_the_steps.",
            f"The scale is page_size over the long side, but at most {MOST_ENLARGEMENT:g}. The wanted size is each "
            "side times the scale, rounded.",
            f"While both sides are at least twice the wanted ones, up to {len(REDUCTIONS)} times, halve the picture: "
            "each pixel is the mean of four, and an odd side first repeats its last row or column. For a JPEG, "
            "komatrain has the decoder do this (libjpeg's scale_denom, Pillow's draft), which gives slightly other "
            "pixels. Any other way of shrinking moves some boxes by a few pixels, and tips scores near the confidence.",
            "Resize to the wanted size, by area averaging (OpenCV's INTER_AREA), or bilinearly to enlarge. If that "
            "doesn't fit the input, shrink it again until it does, keeping its shape.",
            "Put it at the top left of the input, fill the rest with pad_value, and divide by 255.",
            f"Run the model. Each column of the output is one candidate, with its box in {units}.",
            "Give each candidate the label with its highest score, ignoring unused rows. Drop it if that score is "
            "under the label's confidence in operating_points.",
            "Turn the boxes into x0, y0, x1, y1, clip them to the page, and scale them back to the image.",
            f"For each label, go through the best {MOST_CANDIDATES} by falling score, dropping a box whose IoU with a "
            f"kept one is over nms_iou, and keep at most {MOST_BOXES}.",
            "Pad each box into its crop: each side moves out by cap times the box's short side, but not past the page.",
            f"If the policy is even, count the box's short side only up to {EVEN_SIDE:g} of the page's.",
            "If the policy is contact or even, each other box of that label also limits one side. Take the axis on "
            "which the two have the larger gap (x on a tie; a gap is negative where they overlap). If the other's "
            "centre lies beyond this box on that axis, the side that faces it moves by at most half the gap, and never "
            "inwards.",
        ],
        "beyond_the_steps": _BEYOND_THE_STEPS,
        "other_sizes": _other_sizes(info),
    }

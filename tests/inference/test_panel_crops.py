import pytest

from komatrain.inference.panel_crops import with_lettering_in_panel_crops
from komatrain.pages import Region
from tests.support import page

UPPER, LOWER = (50, 10, 750, 500), (50, 560, 750, 1100)


def crops_with(*texts, panels=(UPPER, LOWER), size=(800, 1200)):
    regions = (*(Region("panel", box, crop=box) for box in panels), *(Region("text", box) for box in texts))
    grown = with_lettering_in_panel_crops(page(size=size, regions=regions))
    assert [region.box for region in grown.regions] == [*panels, *texts]
    return [region.crop for region in grown.labelled("panel")]


@pytest.mark.parametrize(
    ("text", "upper"),
    [
        ((100, 430, 300, 530), (50, 10, 750, 540)),
        ((100, 2, 300, 102), (50, 0, 750, 500)),  # as far as the page goes
        ((100, 380, 300, 580), (50, 10, 750, 580)),  # its margin would take in too much of the next panel
        ((100, 300, 300, 650), UPPER),  # and so would this text itself
        ((100, 490, 300, 550), UPPER),  # mostly in the gutter
        ((52, 100, 300, 200), UPPER),
    ],
)
def test_a_crop_grows_over_its_own_lettering_while_it_stays_clean(text, upper):
    assert crops_with(text) == [upper, LOWER]


def test_every_panel_of_a_long_strip_grows():
    tops = range(0, 450_000, 1000)
    panels = [(50, top, 750, top + 500) for top in tops]
    crops = crops_with(*((100, top + 430, 300, top + 530) for top in tops), panels=panels, size=(800, 450_000))
    assert crops == [(50, top, 750, top + 540) for top in tops]

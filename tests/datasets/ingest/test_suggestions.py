"""Pages from `suggest` that come back in exports without any of komatrain's marks."""

import shutil
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from komatrain.errors import UserError
from komatrain.labels import TEXT
from komatrain.pages import ORDER, Region
from komatrain.workflows.prepare import prepare
from komatrain.workflows.suggest import suggest
from tests.black_boxes import scattered_picture, standing_in
from tests.support import put

CLASSES = ["text", "sfx", "panel"]


def sized(region):
    x0, y0, x1, y1 = region.box
    return x0, y0, x1 - x0, y1 - y0


def as_coco(pages, folder):
    images = [{"id": n, "file_name": f"images/1a2b3c4d__{Path(p.image).name}"} for n, p in enumerate(pages)]
    boxes = [
        {"image_id": n, "category_id": CLASSES.index(region.label), "bbox": sized(region)}
        for n, page in enumerate(pages)
        for region in page.regions
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(CLASSES)]
    return put(folder / "result.json", {"images": images, "annotations": boxes, "categories": categories})


def as_yolo(pages, folder):
    put(folder / "classes.txt", "\n".join(CLASSES))
    for page in pages:
        rows = []
        for region in page.regions:
            x, y, width, height = (value / side for value, side in zip(sized(region), page.size * 2, strict=True))
            rows.append(
                f"{CLASSES.index(region.label)} {x + width / 2:.6f} {y + height / 2:.6f} {width:.6f} {height:.6f}"
            )
        put(folder / "labels" / f"{Path(page.image).stem}.txt", "\n".join(rows))
    return folder


def as_voc(pages, folder):
    for page in pages:
        things = ""
        for region in page.regions:
            x, y, width, height = (int(value - 1e-9) for value in sized(region))  # the worst that truncation does
            sides = f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + width}</xmax><ymax>{y + height}</ymax>"
            things += f"<object><name>{region.label}</name><bndbox>{sides}</bndbox></object>"
        name = Path(page.image)
        put(
            folder / "Annotations" / f"{name.stem}.xml",
            f"<annotation><filename>{name.name}</filename>{things}</annotation>",
        )
    return folder


def as_cvat(pages, folder):
    images = ""
    for page in pages:
        boxes = "".join(
            '<box label="{}" source="file" xtl="{:.2f}" ytl="{:.2f}" xbr="{:.2f}" ybr="{:.2f}">'.format(
                own.label, *own.box
            )
            + f'<attribute name="order">{"" if own.order is None else own.order}</attribute></box>'
            for own in page.regions
        )
        images += f'<image name="{Path(page.image).name}" width="{page.width}" height="{page.height}">{boxes}</image>'
    return put(folder / "annotations.xml", f"<annotations>{images}</annotations>")


def as_label_studio(pages, folder):
    def row(page, region):
        percent = (100 * value / side for value, side in zip(sized(region), page.size * 2, strict=True))
        value = dict(zip(("x", "y", "width", "height"), percent, strict=True), rectanglelabels=[region.label])
        return {"value": value, "origin": "manual"}

    tasks = [
        {"data": {"image": f"/data/upload/1/1a2b3c4d-{Path(page.image).name}"}}
        | {"annotations": [{"result": [row(page, region) for region in page.regions]}]}
        for page in pages
    ]
    return put(folder / "export.json", tasks)


def edited(page, index, **changes):
    return replace(page, regions=tuple(replace(r, **changes) if n == index else r for n, r in enumerate(page.regions)))


def widened(page, index=0, by=4):
    x0, y0, x1, y1 = page.regions[index].box
    return edited(page, index, box=(x0, y0, x1 + by, y1))


def with_more(page, label, order=None):
    return replace(page, regions=(*page.regions, Region(label, (215, 300, 222, 318), order)))


@pytest.fixture
def task(tmp_path, monkeypatch):
    """Seven pages of two books, whose files have the same names."""
    monkeypatch.chdir(tmp_path)
    standing_in(monkeypatch, TEXT)
    for number in range(7):
        scattered_picture(Path("scans", "ab"[number % 2] + ": 1", f"{number // 2}.png"))
    task = suggest("scans", "text", "task", direction="rtl")
    assert len(task) == 7
    return task


def by_model(corpus, pages):
    found = {page.image: page for page in corpus.pages}
    return [found[page.image].machine_labels for page in pages]


@pytest.mark.parametrize("export", [as_coco, as_yolo, as_voc, as_cvat, as_label_studio])
def test_only_pages_whose_boxes_changed_are_peoples(task, export):
    rng = Random(export.__name__)
    untouched = [task[0], task[1], with_more(task[2], "panel")]
    corrected = [widened(task[3], rng.randrange(4)), with_more(task[4], "text"), edited(task[5], 0, label="sfx")]
    corrected.append(replace(task[6], regions=task[6].regions[1:]))
    pages = [replace(page, regions=rng.sample(page.regions, len(page.regions))) for page in (*untouched, *corrected)]
    corpus = prepare(export(pages, Path("export")), "corpus", images="task/images", val=["a: 1", "b: 1"])
    assert ["text" in labels for labels in by_model(corpus, pages)] == [True] * 3 + [False] * 4
    scored = {page.image for page in corpus.split("val") if "text" in page.as_people_labelled_it().annotated}
    assert scored == {page.image for page in corrected}
    assert {page.direction for page in corpus.pages} == {"rtl"}


def test_a_move_of_one_pixel_counts_where_the_format_holds_fractions_of_one(task):
    pages = [task[0], widened(task[1], by=1)]
    corpus = prepare(as_yolo(pages, Path("export")), "corpus", images="task/images")
    assert ["text" in labels for labels in by_model(corpus, pages)] == [True, False]


def test_renaming_the_class_hides_nothing(task):
    corpus = prepare(as_coco(task, Path("export")), "c", images="task/images", map={"text": "words"}, labels=["words"])
    assert all(page.machine_made is True for page in corpus.pages)


def test_the_order_is_the_models_until_someone_changes_it(task):
    task = suggest("scans", ["text", "order"], "task", direction="rtl", overwrite=True)
    x0, y0, x1, y1 = task[0].regions[0].box
    standing = [edited(task[0], 0, box=(x0 + 5, y0, x1 + 5, y1)), replace(task[1], regions=task[1].regions[1:])]
    last = min(range(4), key=lambda index: task[2].regions[index].order)
    changed = [widened(edited(task[2], last, order=9)), with_more(task[3], "text", order=4)]
    corpus = prepare(as_cvat([*standing, *changed], Path("export")), "corpus", images="task/images")
    assert by_model(corpus, [*standing, *changed]) == [{ORDER}, {ORDER}, set(), set()]


def test_earlier_rounds_of_a_folder_are_still_known(task):
    scattered_picture(Path("more/a: 1/0.png"), count=3)
    later = suggest("more", "text", "task", overwrite=True)
    corpus = prepare(as_coco([*task, *later], Path("export")), "corpus", images="task/images")
    assert [page.machine_made for page in corpus.pages] == [True] * 8


def test_rounds_in_folders_and_exports_of_their_own_are_one_book(task):
    scattered_picture(Path("more/a: 1/0.png"), count=3)
    later = suggest("more", "text", "second")
    exports = [as_coco(task, Path("one")), as_yolo([widened(later[0])], Path("two"))]
    corpus = prepare(exports, "corpus", images=".")
    assert [page.machine_made for page in corpus.pages if page.book == "a: 1"].count(False) == 1
    assert len(corpus.pages) == 8 and {page.book for page in corpus.pages} == {"a: 1", "b: 1"}


def test_an_export_with_copies_of_the_images_needs_the_task_folder(task):
    export = as_yolo(task, Path("export"))
    (export / "images").mkdir()
    for page in task:
        shutil.copy(page.image, export / "images")
    with pytest.raises(UserError, match="Point --images at the images folder that suggest wrote"):
        prepare(export, "corpus")
    assert all(labels for labels in by_model(prepare(export, "corpus", images="."), task))


def test_a_damaged_record_is_named(task):
    put(Path("task/suggested.json"), "{")
    with pytest.raises(UserError, match=r"suggested\.json is damaged"):
        prepare(as_coco(task, Path("export")), "corpus", images="task/images")

"""The command that compares models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from komatrain.cli import printing
from komatrain.cli.options import AsJson, ClassMap, Overwrite, Seed


def evaluate(
    candidates: Annotated[list[str], Argument(help="Models, prediction files, or `classical`.")],
    data: Annotated[Path, Option(help="The corpus.")],
    split: Annotated[str, Option(metavar="train|val|test")] = "val",
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(help="Write an HTML report. It holds pictures of the pages.")] = None,
    order: Annotated[
        str | None, Option(metavar="MODEL", help="Order each candidate's panels with this ranker.")
    ] = None,
    tune: Annotated[
        bool, Option("--tune", help="Search every candidate's operating point on the validation pages.")
    ] = False,
    conf: Annotated[float | None, Option(min=0, max=1, help="Use this confidence.")] = None,
    pad: Annotated[str | None, Option(metavar="POLICY:CAP", help="Use this padding, such as contact:0.3.")] = None,
    style: Annotated[str | None, Option(help="Use the operating points that models store for this style.")] = None,
    area_budget: Annotated[
        list[str] | None,
        Option(metavar="[LABEL=]RATIO", help="The most area that the median ready crop may have, over its region's."),
    ] = None,
    ocr: Annotated[
        str | None,
        Option(metavar="tesseract[:LANG]", help="Also report the share of the transcribed texts that OCR reads."),
    ] = None,
    merge_fragments: Annotated[
        bool, Option("--merge-fragments", help="Group the words or lines in prediction files.")
    ] = False,
    stress: Annotated[
        bool, Option("--stress", help="Also score models on simulated phone photos and rotations.")
    ] = False,
    class_map: ClassMap = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compare candidates by ready, with intervals."""
    from komatrain.datasets.ingest.class_names import parse_map
    from komatrain.workflows.evaluate import evaluate

    results = evaluate(
        candidates,
        data,
        split=split,
        report=report,
        order=order,
        tune=tune,
        conf=conf,
        pad=pad,
        style=style,
        area_budget=area_budget,
        ocr=ocr,
        merge_fragments=merge_fragments,
        stress=stress,
        class_map=parse_map(class_map or ()),
        seed=seed,
        overwrite=overwrite,
    )
    if as_json:
        printing.as_json([result.to_json() for result in results])
    else:
        printing.evaluation(results)

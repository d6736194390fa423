"""The command that checks a machine."""

from typing import Annotated

from typer import Exit, Option

from komatrain.cli import printing
from komatrain.cli.options import AsJson, Recipe, Settings


def doctor(
    recipe: Recipe = "text",
    settings: Settings = None,
    seconds: Annotated[float, Option(min=0.1, max=60, help="How long training is timed for.")] = 8,
    as_json: AsJson = False,
) -> None:
    """Check that this machine or allocation can train, and how fast. It exits with 1 if a check fails."""
    from komatrain.workflows.doctor import doctor

    if "=" in recipe:  # no recipe was named
        recipe, settings = "text", [recipe, *(settings or ())]
    if checkup := doctor(recipe, settings or (), seconds=seconds):
        (printing.as_json if as_json else printing.checkup)(checkup)
        raise Exit(0 if checkup.passed else 1)

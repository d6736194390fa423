"""Commands that train."""

from pathlib import Path
from typing import Annotated

from typer import Option

from komatrain.cli import printing
from komatrain.cli.options import Overwrite, Recipe, Settings


def demo(
    out: Annotated[Path, Option(help="Where the books, runs and picture go.")] = Path("demo"),
    minutes: Annotated[float, Option(min=0.01, help="Training time for each detector.")] = 0.5,
    overwrite: Overwrite = False,
) -> None:
    """Generate some books, train all three models, and score them on an unseen book."""
    from komatrain.workflows.demo import demo

    printing.lines(demo(out, minutes=minutes, overwrite=overwrite))


def train(recipe: Recipe, settings: Settings = None, overwrite: Overwrite = False) -> None:
    """Train a model. The same command again continues an interrupted run."""
    from komatrain.workflows.train import train

    printing.run(train(recipe, settings or (), overwrite=overwrite))


def preview(recipe: Recipe, settings: Settings = None, overwrite: Overwrite = False) -> None:
    """Draw training samples as the model sees them, to out=FILE.png (preview.png by default)."""
    from komatrain.workflows.preview import preview

    print(preview(recipe, settings or (), overwrite=overwrite))


def sweep(recipe: Recipe, settings: Settings = None, overwrite: Overwrite = False) -> None:
    """Search a space of settings, here or on SLURM. The same command again continues it."""
    from komatrain.workflows.sweep import sweep

    printing.leaderboard(sweep(recipe, settings or (), overwrite=overwrite))

"""Train comic text, panel and reading-order models, selected by whether their crops are usable."""

from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = ["Predictor", "__version__"]

if TYPE_CHECKING:
    from komatrain.inference.predictor import Predictor
else:

    def __getattr__(name: str) -> object:
        """Every command imports this file, so it imports nothing until it is asked."""
        if name != "Predictor":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from komatrain.inference.predictor import Predictor

        return Predictor

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

"""Train comic text, panel and reading-order models, selected by whether their crops are usable."""

__version__ = "0.2.0"

"""The graph of a bundle. Each file traces a part of what `predict` does, with its constants and its rules."""

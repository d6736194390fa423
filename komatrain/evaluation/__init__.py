"""Pages in, scores out. Nothing here imports torch."""

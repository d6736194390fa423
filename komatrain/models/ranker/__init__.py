"""The reading-order ranker's features and its file."""

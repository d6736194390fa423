"""The detector's Lightning training, and the ranker's cross-validated fit."""

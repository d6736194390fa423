"""Reading order: the ranker for panels, and the rules for text and for columns."""

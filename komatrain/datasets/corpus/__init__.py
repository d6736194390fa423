"""A corpus, its splits, its licences and its duplicates."""

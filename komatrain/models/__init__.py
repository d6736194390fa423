"""The networks and the ranker, and their files. The only layer that imports Ultralytics."""

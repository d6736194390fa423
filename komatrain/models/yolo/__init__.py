"""The YOLO family. The only folder that imports Ultralytics."""

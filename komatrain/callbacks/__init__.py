"""What happens around training steps: averaging, scoring, checkpoints, progress."""

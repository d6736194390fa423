"""Measurements too long for the tests. Run each as `python -m benchmarks.NAME`; see docs/performance.md."""

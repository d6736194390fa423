"""Comparing detectors: candidates, baselines, stress tests and latency."""

"""Weights in, pages out."""

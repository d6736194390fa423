"""Helping people label: which pages to do next, and which labels to check."""

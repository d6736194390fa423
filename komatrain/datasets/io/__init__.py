"""Pixels and bytes: images, archives, PDFs and folders."""

"""Annotation formats, corpora, images, augmentation and generated pages."""

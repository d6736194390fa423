"""From pages to training batches."""

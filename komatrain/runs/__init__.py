"""The run folder, its lineage and its model card."""

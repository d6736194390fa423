"""Config schemas and the YAML recipes."""

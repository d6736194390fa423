"""Comic pages drawn from a seed, with exact labels and no third-party artwork."""

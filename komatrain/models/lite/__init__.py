"""The lite family: komatrain's own detector, which owes nothing to Ultralytics."""

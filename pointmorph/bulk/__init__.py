"""Augmenting many files: on all cores or on a Ray cluster, with the same results, and able to resume."""

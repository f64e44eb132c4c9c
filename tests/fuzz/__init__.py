"""Fuzz targets. Each has `check(data)`, which raises on a fault, SEEDS to start from and WORDS to insert."""

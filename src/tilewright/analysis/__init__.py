"""Facts about formulas: safe reads, regions, operation counts, fingerprints and reference values."""

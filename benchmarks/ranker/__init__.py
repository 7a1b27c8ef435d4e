"""Fitting and cross-validating the model by which `select` ranks its candidates."""

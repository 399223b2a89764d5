"""Splitters, the cross-validation engine, its results and model comparison."""

"""Linear and quadratic discriminant analysis, as in MASS."""

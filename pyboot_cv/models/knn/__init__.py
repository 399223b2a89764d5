"""The k-nearest-neighbor classifier of ``class::knn``."""

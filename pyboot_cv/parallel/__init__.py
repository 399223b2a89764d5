"""Running tasks in the calling process or on joblib's workers, with identical results."""

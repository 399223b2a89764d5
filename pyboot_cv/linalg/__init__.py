"""Linear algebra for the model packages."""

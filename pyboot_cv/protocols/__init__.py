"""The contract between model types and the cross-validation engine. Neither imports the other."""

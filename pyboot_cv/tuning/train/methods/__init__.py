"""The models that `train` tunes."""

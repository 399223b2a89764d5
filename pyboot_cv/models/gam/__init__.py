"""Generalised additive models, as in R's gam package. They are not those of mgcv."""

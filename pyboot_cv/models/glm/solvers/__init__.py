"""Solvers that fit one generalized linear model to a model matrix."""

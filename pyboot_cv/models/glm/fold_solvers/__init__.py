"""Solvers that fit many folds of one GLM faster than one refit each. Start reading at `dispatch`."""

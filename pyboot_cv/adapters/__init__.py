"""Adapters from statsmodels, patsy, scikit-learn and user functions to the model protocol."""

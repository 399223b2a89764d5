"""Convert statsmodels fits and their patsy designs to GLM models."""

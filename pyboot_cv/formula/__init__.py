"""Conversion of an R formula and a data frame to a design matrix."""

"""Exceptions, argument validation, size limits, arrays and data frames."""

"""Local polynomial regression: R's ``loess``."""

"""Functions that choose a tuning parameter by resampling."""

"""The bootstrap, with R's resamples and R's intervals."""

"""caret's ``train``: resampling over a grid of tuning parameters, and a final fit at the best row."""

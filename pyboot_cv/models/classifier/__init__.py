"""What the classifiers share: their data, their predictions and their resampling task."""

"""The cubic smoothing spline of ``stats::smooth.spline``."""

"""Principal component and partial least squares regression, with the results of R's pls."""

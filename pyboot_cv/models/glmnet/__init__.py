"""Ridge, lasso and elastic-net regression with the results of R's glmnet."""

# Build an R vector, factor or matrix from the doubles `x` and the `labels` of a Python Vector.
function(x, kind, labels, shape) {
  x[is.nan(x)] <- NA
  if (length(shape) == 2) return(matrix(x, shape[1], shape[2], dimnames = list(NULL, labels)))
  switch(kind, numeric = x, logical = x != 0, text = labels[x + 1],
         structure(as.integer(x + 1), levels = labels, class = unique(c(kind, "factor"))))
}

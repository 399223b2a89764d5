# Return the result of cross_validate or a failure message, with the versions of R, boot and `packages`.
function(data, fit, cost, folds, packages, failure = NULL) {
  result <- if (!is.null(failure)) {
    list(failure = failure)
  } else if (nrow(data) != length(folds)) {
    list(failure = "R's cv.glm was not run, since its fit has other rows.")
  } else {
    tryCatch(
      cross_validate(data, fit, cost, folds),
      error = function(error) list(failure = paste("R's cv.glm stopped:", conditionMessage(error)))
    )
  }
  # A base package has R's version.
  metadata <- lapply(sort(union("boot", packages)), utils::packageDescription)
  metadata <- Filter(function(package) !identical(package$Priority, "base"), metadata)
  versions <- stats::setNames(lapply(metadata, `[[`, "Version"), sapply(metadata, `[[`, "Package"))
  c(result, list(versions = c(R = as.character(getRversion()), versions)))
}

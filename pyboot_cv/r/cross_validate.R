# Run boot::cv.glm on `folds`, numbered from 1. If `folds` is NULL, cv.glm draws K folds.
#
# cost$score takes the values of a set of rows, and the fit that predicts them.
# cv.glm supports neither of these options, so if one is set the folds are combined here:
#   cost$counts  each row's contribution to its fold's weight
#   cost$pooled  whether all held-out predictions are scored at once
# Pooling a cost$row_mean gives the mean of its folds, each of which has its own theta or dispersion.
function(data, fit, cost, folds = NULL, K = nrow(data)) {
  weights <- if (is.null(weights(fit))) rep(1, nrow(data)) else unname(weights(fit))
  response <- model.frame(fit)[[1]]
  trials <- if (NCOL(response) == 2) rowSums(response)
  counts <- if (is.null(cost$counts)) rep(1, nrow(data)) else cost$counts
  scores_all_rows <- cost$pooled && !cost$row_mean
  score <- function(y, yhat, rows, model) cost$score(y, yhat, weights[rows], trials[rows], model, rows)

  # cv.glm scores the full fit, and then each fold's fit on the held-out rows and on all rows.
  current_fit <- fit
  predictions <- scores <- numeric()
  record_score <- function(y, yhat) {
    force(yhat)
    call_number <- length(scores) + 1
    if (call_number %% 2 == 1) return(scores[call_number] <<- score(y, yhat, seq_along(y), current_fit))
    rows <- which(folds == call_number / 2)
    predictions[rows] <<- yhat
    scores[call_number] <<- if (scores_all_rows || sum(counts[rows]) == 0) NaN else score(y, yhat, rows, current_fit)
  }

  # In a copy of cv.glm, these mask boot's functions, to set or capture the folds and to capture each fold's fit.
  cv_glm <- boot::cv.glm
  environment(cv_glm) <- list2env(parent = asNamespace("boot"), list(
    sample0 = function(...) {
      if (is.null(folds)) folds <<- boot:::sample0(...)
      folds
    },
    predict = function(object, ...) stats::predict(current_fit <<- object, ...)
  ))
  result <- do.call(cv_glm, list(data, fit, record_score, K), envir = environment(formula(fit)))

  held_out <- scores[-1][c(TRUE, FALSE)]
  delta <- result$delta
  if (cost$pooled || !is.null(cost$counts)) {
    fold_weights <- tapply(counts, factor(folds, seq_along(held_out)), sum, default = 0)
    raw <- if (scores_all_rows) score(fit$y, predictions, seq_along(folds), fit) else weighted.mean(held_out, fold_weights)
    delta <- c(raw, raw + scores[1] - weighted.mean(scores[-1][c(FALSE, TRUE)], fold_weights))
  }
  if (cost$pooled) held_out[] <- NaN
  list(delta = delta, K = result$K, folds = folds, held_out = held_out)
}

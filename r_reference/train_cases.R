# Seeded random calls of caret's train and createDataPartition. Each returns its data, arguments and results as JSON.
# tests/tuning/train/test_against_caret.py calls these where caret is installed, and record_train.R records them.
suppressMessages(library(caret))

draw_choice <- function(...) list(...)[[sample(...length(), 1)]]

encode_case <- function(case) as.character(jsonlite::toJSON(case, digits = I(13), na = "null", auto_unbox = TRUE))

as_columns <- function(table) lapply(as.list(table), I)

# Predictors of mixed types. x3 is discrete, so that distances tie. class_count is 0 for a numeric response.
simulate_table <- function(row_count, class_count) {
  table <- data.frame(
    x1 = round(rnorm(row_count), 2), x2 = round(rnorm(row_count, 50, 10), 1), x3 = sample(0:4, row_count, TRUE),
    x4 = round(rexp(row_count), 2), g = sample(rep_len(c("u", "v", "w"), row_count))
  )
  signal <- with(table, x1 + x2 / 20 - x3 / 3 + (g == "v") / 2 + rnorm(row_count, sd = 1.5))
  if (!class_count) return(cbind(table, y = round(signal, 2)))
  breaks <- quantile(signal, if (class_count == 2) c(0, runif(1, 0.4, 0.6), 1) else c(0, 0.3, 0.6, 1))
  cbind(table, y = as.character(cut(signal, breaks, c("low", "high", "extreme")[1:class_count], TRUE)))
}

draw_control <- function(resampling, method, class_count) {
  control <- switch(resampling,
    cv = list(number = sample(3:10, 1)),
    repeatedcv = list(number = sample(3:5, 1), repeats = sample(2:3, 1)),
    LGOCV = list(number = sample(3:10, 1), p = draw_choice(0.75, 0.8)),
    boot = list(number = sample(3:10, 1)),
    list()
  )
  control$method <- resampling
  if (!resampling %in% c("LOOCV", "none")) control$selectionFunction <- draw_choice("best", "best", "oneSE", "tolerance")
  if (class_count && runif(1) < 0.5) {
    control$classProbs <- TRUE
    control$summaryFunction <- if (class_count == 2) draw_choice("twoClassSummary", "twoClassSummary", "mnLogLoss") else "mnLogLoss"
  }
  control
}

draw_grid <- function(method) {
  switch(method,
    lm = data.frame(intercept = c(TRUE, FALSE)),
    knn = data.frame(k = sample(12, 3)),
    glmnet = expand.grid(lambda = c(0.001, 0.01, round(runif(2, 0.02, 0.3), 3)), alpha = draw_choice(1, 0, c(0.3, 1, 0))),
    pcr = , pls = data.frame(ncomp = sample(4, 3)),
    leapForward = , leapBackward = , leapSeq = data.frame(nvmax = sample(4, 3))
  )
}

draw_arguments <- function(method, control, class_count) {
  arguments <- list(method = method)
  arguments$preProcess <- draw_choice(NULL, NULL, c("center", "scale"), c("center", "scale"), "center", "scale", "range")
  if (control$method != "none") {
    if (runif(1) < 0.5) arguments$tuneGrid <- draw_grid(method) else arguments$tuneLength <- sample(3, 1)
  }
  summary_name <- if (is.null(control$summaryFunction)) "defaultSummary" else control$summaryFunction
  arguments$metric <- switch(summary_name,
    twoClassSummary = draw_choice("ROC", "ROC", "Sens"),
    mnLogLoss = "logLoss",
    if (class_count) draw_choice("Accuracy", "Accuracy", "Kappa") else draw_choice("RMSE", "RMSE", "MAE", "Rsquared")
  )
  arguments
}

# Consecutive seeds cover each pair of a method and a kind of resampling.
run_train_case <- function(seed) {
  methods <- c("lm", "glm", "knn", "glmnet", "pcr", "pls", "leapForward", "leapBackward", "leapSeq", "lda", "qda")
  method <- methods[seed %% 11 + 1]
  resampling <- c("cv", "repeatedcv", "boot", "LGOCV", "LOOCV", "none")[seed %% 6 + 1]
  set.seed(seed)
  class_count <- switch(method, glm = , glmnet = , pls = draw_choice(0, 2, 2), knn = draw_choice(0, 2, 3), lda = draw_choice(2, 3), qda = 2, 0)
  data <- simulate_table(if (resampling == "LOOCV") 30 else sample(45:70, 1), class_count)
  formula <- draw_choice("y ~ .", "y ~ . - g", "y ~ x1 * x3 + log(x2) + x4", "y ~ poly(x1, 2) + x2 + g")
  if (method == "qda") formula <- draw_choice("y ~ x1 + x2", "y ~ x1 + log(x2) + x4")
  if (method == "knn" && runif(1) < 0.4) formula <- "y ~ x3 + round(x1) + g"
  control <- draw_control(resampling, method, class_count)
  arguments <- draw_arguments(method, control, class_count)

  r_control <- control
  if (!is.null(control$summaryFunction)) r_control$summaryFunction <- get(control$summaryFunction)
  set.seed(seed)
  r_arguments <- c(list(as.formula(formula), data = data, trControl = do.call(trainControl, r_control)), arguments)
  fit <- suppressWarnings(suppressMessages(do.call(train, r_arguments)))
  expected <- list(next_uniform = runif(1), results = as_columns(fit$results), best_tune = as.list(fit$bestTune))
  # caret fails to predict with a subset of one column.
  if (!isTRUE(fit$bestTune$nvmax == 1)) expected$predictions <- predict(fit, data[1:8, ])
  # caret fails to print a table of a single cell.
  expected$printout <- tryCatch(capture.output(print(fit)), error = function(error) NULL)
  if (!is.null(fit$resample)) expected$resample <- as_columns(fit$resample)
  if (class_count) expected$probabilities <- as_columns(predict(fit, data[1:4, ], type = "prob"))
  if (!is.null(arguments$tuneGrid)) arguments$tuneGrid <- as_columns(arguments$tuneGrid)
  encode_case(list(data = as_columns(data), formula = formula, control = control, arguments = arguments, expected = expected))
}

run_partition_case <- function(seed) {
  set.seed(seed)
  row_count <- draw_choice(4, 9, 25, 40)
  levels <- sample(c("b", "B", "a", "_c", "unused"))
  y <- switch(seed %% 5 + 1,
    round(rnorm(row_count), 2),
    c(0, 9, rpois(row_count, 1)),
    sample(levels, row_count, TRUE),
    factor(sample(setdiff(levels, "unused"), row_count, TRUE), draw_choice(levels, setdiff(levels, "unused"))),
    runif(row_count) < 0.5
  )
  arguments <- list(p = draw_choice(0.5, 0.7, 0.1, 0.9), times = sample(3, 1))
  if (runif(1) < 0.4) arguments$groups <- sample(7, 1)
  set.seed(seed)
  indices <- suppressWarnings(do.call(createDataPartition, c(list(y), arguments)))
  expected <- list(indices = unname(lapply(indices, function(set) I(set - 1))), next_uniform = runif(1))
  encode_case(list(y = y, levels = I(as.character(levels(y))), arguments = arguments, expected = expected))
}

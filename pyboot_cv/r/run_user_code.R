# Run the user's `code`. Return its fit and the fitted rows in a form that cv.glm accepts, the fit's components,
# and a failure message if cv.glm would not reproduce the fit.
function(code, data, probe_mean) {
  session <- globalenv()
  session$data <- data
  statements <- parse(text = code, keep.source = TRUE, encoding = "UTF-8")
  fit <- NULL
  for (index in seq_along(statements)) {
    fit <- tryCatch(eval(statements[[index]], session), error = function(error) {
      line <- attr(statements, "srcref")[[index]]
      stop(conditionMessage(error), "\nLine ", line[1], ": ", as.character(line)[1])
    })
  }
  # A sink() left open would capture the calls to Python.
  closeAllConnections()
  if (!class(fit)[1] %in% c("glm", "lm", "aov", "negbin")) {
    stop("the last value of code must be a fit from glm, lm or glm.nb, but its class is ", class(fit)[1],
         ". End the code with the name of the fit.")
  }

  frame <- model.frame(fit)
  call <- fit$call
  call$formula <- formula(fit)
  formula_env <- environment(call$formula)
  if (class(fit)[1] == "glm") call$family <- family(fit)

  # cv.glm splits only its data, so every other per-row variable is added to it.
  data <- if (is.data.frame(fit[["data"]])) fit[["data"]] else eval(call$data, formula_env)
  if (!is.data.frame(data)) {
    response <- eval(call$formula[[2]], data, formula_env)
    data <- list2DF(Filter(function(column) length(column) == NROW(response), as.list(data)), NROW(response))
    if (!anyDuplicated(names(response))) rownames(data) <- names(response)
  }
  data <- as.data.frame(data)
  for (name in setdiff(all.vars(call$formula), names(data))) {
    if (NROW(get0(name, formula_env)) == nrow(data)) data[[name]] <- get(name, formula_env)
  }

  # R names a row that subset repeats "7", "7.1" and so on.
  fitted_names <- rownames(frame)
  original_names <- ifelse(fitted_names %in% rownames(data), fitted_names, sub("[.][0-9]+$", "", fitted_names))
  rows <- match(original_names, rownames(data))
  if (anyNA(rows)) {
    stop("rows were dropped from the fit's data after fitting, so cv.glm cannot fit it again. ",
         "Give the smaller frame another name, or end the code after the line that makes the fit.")
  }

  # cv.glm evaluates the formula's variables again, and they may have been reassigned since the fit.
  terms <- terms(fit)
  expressions <- as.list(attr(terms, "variables"))[-1]
  flatten <- function(value) as.vector(as.matrix(value))
  is_as_fitted <- function(expression, fitted) {
    current <- tryCatch(flatten(as.matrix(eval(expression, data, formula_env))[rows, ]), error = function(error) NULL)
    isTRUE(all.equal(current, flatten(fitted), tolerance = 1e-12))
  }
  changed <- names(frame)[which(!mapply(is_as_fitted, expressions, frame[seq_along(expressions)]))]
  failure <- if (length(changed)) {
    paste("In R,", changed[1], "no longer has the values that were fitted, so cv.glm would fit another model.",
          "A loop variable or the data changed after the fit. Make this fit again at the end of the code.")
  }

  data <- data[rows, , drop = FALSE]
  call$subset <- NULL
  for (name in intersect(c("weights", "offset"), names(call))) {
    column <- sprintf("(%s)", name)
    data[[column]] <- frame[[column]]
    call[[name]] <- if (column %in% names(frame)) as.name(column)
  }
  fit$call <- call
  fit$na.action <- NULL
  if (!inherits(fit, "glm")) fit$y <- model.response(frame)
  if (is.null(fit[["y"]])) stop("cv.glm needs the fit's response. Remove y = FALSE.")

  # The model frame starts with the formula's variables. A variable that is in no term is the response or an offset.
  in_terms <- which(rowSums(as.matrix(attr(terms, "factors"))) > 0)
  variables <- lapply(unname(in_terms), function(index) {
    value <- frame[[index]]
    list(name = names(frame)[index], sources = all.vars(expressions[[index]]),
         value = if (is.character(value)) factor(value) else value)
  })
  x <- model.matrix(fit)
  errors <- sqrt(diag(vcov(fit)))
  parts <- list(
    formula = deparse1(call$formula), response = names(frame)[1], y = fit$y, weights = weights(fit),
    offset = model.offset(frame), x = x, names = as.character(colnames(x)), variables = variables,
    coefficients = coef(fit), errors = errors[colnames(x)], deviance = deviance(fit), fitted = fitted(fit),
    family = family(fit)$family, link = family(fit)$link, free_theta = inherits(fit, "negbin"),
    variance_at_probe = family(fit)$variance(probe_mean), link_at_probe = family(fit)$linkfun(probe_mean)
  )
  list(fit = fit, data = data, parts = parts, failure = failure)
}

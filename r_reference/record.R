# Records R's answers, so that the tests can run without R. From the top of the checkout:
#
#   Rscript r_reference/record.R r_reference/recorded.json
library(splines)

sets <- list(mammals = MASS::mammals, mpg = as.data.frame(ggplot2::mpg), nodal = boot::nodal)
sets <- c(sets, list(mtcars = mtcars, faithful = faithful))
textbook <- c(
  "Auto", "Bikeshare", "Boston", "Caravan", "Carseats", "College", "Credit", "Default", "Hitters", "Portfolio",
  "Smarket", "Wage", "Weekly"
)
for (name in textbook) {
  sets[[name]] <- getExportedValue("ISLR2", name)
}
costs <- list(
  mse = function(y, p) mean((y - p)^2),
  mae = function(y, p) mean(abs(y - p)),
  misclassification = function(y, p) mean(abs(y - p) > 0.5),
  log_loss = function(y, p) -mean(y * log(p) + (1 - y) * log(1 - p)),
  rmse = function(y, p) sqrt(mean((y - p)^2)),
  cutoff = function(y, p) mean(3 * y * (p < 0.3) + (1 - y) * (p >= 0.3))
)

# The real cv.glm, with its draw replaced by the given folds.
bind_folds <- function(folds) {
  copy <- boot::cv.glm
  environment(copy) <- list2env(list(sample0 = function(...) folds), parent = asNamespace("boot"))
  copy
}

run_case <- function(case, seed) {
  data <- sets[[case$data]]
  call <- bquote(glm(.(as.formula(case$formula)), family = .(str2lang(case$family))(.(case$link)), data = data))
  if (case$family == "negative.binomial") call$family <- bquote(MASS::negative.binomial(2.5, .(case$link)))
  if (case$family == "glm.nb") call <- bquote(MASS::glm.nb(.(as.formula(case$formula)), data = data))
  for (argument in c("weights", "offset")) if (nzchar(case[[argument]])) call[[argument]] <- str2lang(case[[argument]])
  fit <- eval(call)
  set.seed(seed, sample.kind = if (nzchar(case$sample_kind)) case$sample_kind else "Rejection")
  drawn <- boot::cv.glm(data, fit, costs[[case$cost]], if (is.na(case$K)) nrow(data) else case$K)
  list(
    K = drawn$K, delta = drawn$delta, following = runif(1), aic = AIC(fit), coefficients = as.list(coef(fit)),
    delta_on_every_seventh = bind_folds(rep_len(1:7, nrow(data)))(data, fit, costs[[case$cost]], 2)$delta
  )
}

record_draws <- function(kind) {
  set.seed(-20, sample.kind = kind)
  list(
    runif(3, -1, 4), rnorm(3, 5, 2), sample(12), sample(70000, 4), sample(3e7, 3), sample(6, 5, TRUE),
    sample(5, 3, prob = c(1, 2, 2, 3, 2)), sample(4, 5, TRUE, c(1, 1, 4, 1)), sample(300, 4, TRUE, 1:300),
    rbinom(5, 1, 0.4), rbinom(4, 20, 0.8), rbinom(4, 900, 0.3), tail(sample(40000), 3)
  )
}

# Weighting by position makes the sum depend on the order of the rows.
compute_checksum <- function(column) {
  values <- if (is.character(column)) nchar(column) else as.numeric(column)
  sum(abs(values) * seq_along(values), na.rm = TRUE)
}

cases <- read.delim("r_reference/cases.tsv", quote = "")
record <- suppressWarnings(list(
  versions = list(R = format(getRversion()), boot = format(packageVersion("boot"))),
  cases = lapply(seq_len(nrow(cases)), function(i) run_case(cases[i, ], i)),
  draws = sapply(c("Rejection", "Rounding"), record_draws, simplify = FALSE),
  data = lapply(sets, lapply, compute_checksum)
))
jsonlite::write_json(record, commandArgs(TRUE)[1], digits = I(17), auto_unbox = TRUE, pretty = TRUE, na = "null")

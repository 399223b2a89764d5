# Records fits of glmnet and pls for tests/models/glmnet and tests/tuning. From the top of the checkout:
#
#   Rscript r_reference/record_glmnet.R
source("r_reference/labs/recorder.R")
library(glmnet)
library(pls)

x <- as.matrix(mtcars[c("cyl", "disp", "drat", "wt", "qsec")])
responses <- list(gaussian = mtcars$mpg, binomial = mtcars$vs, poisson = mtcars$carb)
set.seed(1)
wide <- matrix(rnorm(32 * 500), 32)
variants <- list(
  lasso = list(x = x),
  ridge = list(x = x, alpha = 0),
  weighted = list(x = x, alpha = 0.5, weights = mtcars$gear, offset = mtcars$am, penalty.factor = c(1, 2, 0, Inf, 1)),
  raw = list(x = x, standardize = FALSE, intercept = FALSE, lambda = c(0.1, 1, 0.3)),
  wide = list(x = wide)
)
for (family in names(responses)) {
  for (variant in names(variants)) {
    fit <- do.call(glmnet, c(variants[[variant]], list(y = responses[[family]], family = family, nlambda = 12)))
    last <- length(fit$lambda)
    record_values(paste(family, variant), c(fit$npasses, fit$lambda, fit$dev.ratio, fit$df, coef(fit)[1:6, last]))
  }
}

measures <- list(gaussian = c("mse", "mae"), binomial = c("deviance", "class", "auc", "mse"), poisson = "deviance")
for (family in names(responses)) {
  for (measure in measures[[family]]) {
    set.seed(1)
    fit <- cv.glmnet(x, responses[[family]], family = family, type.measure = measure, nfolds = 3, nlambda = 12)
    record_values(paste("cv", family, measure), c(fit$cvm, fit$cvsd, fit$lambda.min, fit$lambda.1se, runif(1)))
  }
}

y <- mtcars$mpg
record_printout("glmnet printout", glmnet(x, y, alpha = 0.5, nlambda = 20))
set.seed(1)
record_printout("cv printout", cv.glmnet(x, y, type.measure = "mae", nfolds = 5, alpha = 0.5, standardize = FALSE))

for (method in c("pcr", "plsr")) {
  for (validation in c("none", "CV", "LOO")) {
    set.seed(1)
    fit <- get(method)(mpg ~ ., data = mtcars, ncomp = 4, validation = validation)
    record_values(paste(method, validation), c(t(RMSEP(fit)$val[, 1, ]), coef(fit, intercept = TRUE)))
  }
}
fit <- plsr(mpg ~ ., data = mtcars, ncomp = 4, scale = TRUE, validation = "LOO")
record_printout("plsr printout", fit)

write_outputs("r_reference/recorded_glmnet.json")

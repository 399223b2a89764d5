# The analyses of the lab on linear model selection and regularization, section 6.5 of James, Witten, Hastie and
# Tibshirani (2021), An Introduction to Statistical Learning, second edition. From the top of the checkout:
#
#   Rscript r_reference/labs/chapter_6.R
source("r_reference/labs/recorder.R")
library(ISLR2)
library(leaps)
library(glmnet)
library(pls)

record_coefficients <- function(name, coefficients) {
  record_values(paste(name, "names"), names(coefficients))
  record_values(name, coefficients)
}

# pls 2.9 reports the rows that a subset leaves out as missing. The book's output has no such line.
record_summary <- function(name, fit) {
  add_output(name, list(printout = I(grep("missingness", capture.output(summary(fit)), value = TRUE, invert = TRUE))))
}

record_values("column names", names(Hitters))
record_values("dimensions", dim(Hitters))
record_values("missing salaries", sum(is.na(Hitters$Salary)))
Hitters <- na.omit(Hitters)
record_values("complete dimensions", dim(Hitters))
record_values("missing values", sum(is.na(Hitters)))
row_count <- nrow(Hitters)
y <- Hitters$Salary

# Subset selection
record_printout("default search", summary(regsubsets(Salary ~ ., data = Hitters)))
exhaustive <- regsubsets(Salary ~ ., Hitters, nvmax = 19)
measures <- summary(exhaustive)
for (name in c("rsq", "rss", "adjr2", "cp", "bic")) record_values(name, measures[[name]])
record_values("best sizes", c(which.max(measures$adjr2), which.min(measures$cp), which.min(measures$bic)))
for (size in c(6, 7, 10)) record_coefficients(paste("exhaustive size", size), coef(exhaustive, size))
forward <- regsubsets(Salary ~ ., data = Hitters, nvmax = 19, method = "forward")
backward <- regsubsets(Salary ~ ., data = Hitters, nvmax = 19, method = "backward")
record_printout("forward search", summary(forward))
record_printout("backward search", summary(backward))
record_coefficients("forward size 7", coef(forward, 7))
record_coefficients("backward size 7", coef(backward, 7))

design <- model.matrix(Salary ~ ., Hitters)
compute_subset_errors <- function(is_test) {
  search <- regsubsets(Salary ~ ., Hitters[!is_test, ], nvmax = 19)
  vapply(1:19, function(size) {
    coefficients <- coef(search, size)
    mean((y[is_test] - design[is_test, names(coefficients)] %*% coefficients)^2)
  }, 0)
}
set.seed(1)
is_training <- sample(c(TRUE, FALSE), row_count, replace = TRUE)
errors <- compute_subset_errors(!is_training)
record_values("validation errors", errors)
record_values("validation size", which.min(errors))
record_coefficients("validation size 7", coef(regsubsets(Salary ~ ., Hitters[is_training, ], nvmax = 19), 7))
set.seed(1)
folds <- sample(rep(1:10, length = row_count))
record_values("cross-validation errors", rowMeans(sapply(1:10, function(fold) compute_subset_errors(folds == fold))))

# Ridge regression and the lasso
x <- design[, -1]
grid <- 10^seq(10, -2, length = 100)
ridge <- glmnet(x, y, alpha = 0, lambda = grid)
record_values("path dimensions", dim(coef(ridge)))
for (number in c(50, 60)) {
  record_values(paste("lambda", number), ridge$lambda[number])
  record_coefficients(paste("ridge at lambda", number), coef(ridge)[, number])
  record_values(paste("norm at lambda", number), sqrt(sum(coef(ridge)[-1, number]^2)))
}
record_coefficients("ridge at 50", predict(ridge, s = 50, type = "coefficients")[, 1])

set.seed(1)
train <- sample(row_count, row_count / 2)
record_test_error <- function(name, predictions) record_values(paste(name, "test error"), mean((y[-train] - predictions)^2))
ridge <- glmnet(x[train, ], y[train], alpha = 0, lambda = grid, thresh = 1e-12)
record_test_error("ridge at 4", predict(ridge, x[-train, ], s = 4))
record_test_error("intercept", mean(y[train]))
record_test_error("ridge at 1e10", predict(ridge, x[-train, ], s = 1e10))
record_test_error("ridge at 0", predict(ridge, x[-train, ], s = 0, exact = TRUE, x = x[train, ], y = y[train]))
record_values("least squares", coef(lm(y ~ x, subset = train)))
record_coefficients("ridge at 0", coef(ridge, s = 0, exact = TRUE, x = x[train, ], y = y[train])[, 1])

set.seed(1)
tuned <- cv.glmnet(x[train, ], y[train], alpha = 0)
record_values("ridge curve", tuned$cvm)
record_values("ridge lambda", tuned$lambda.min)
record_test_error("tuned ridge", predict(ridge, x[-train, ], s = tuned$lambda.min))
record_coefficients("final ridge", coef(glmnet(x, y, alpha = 0), s = tuned$lambda.min)[, 1])

lasso <- glmnet(x[train, ], y[train], alpha = 1, lambda = grid)
set.seed(1)
tuned <- cv.glmnet(x[train, ], y[train], alpha = 1)
record_values("lasso curve", tuned$cvm)
record_test_error("tuned lasso", predict(lasso, x[-train, ], s = tuned$lambda.min))
coefficients <- coef(glmnet(x, y, alpha = 1, lambda = grid), s = tuned$lambda.min)[, 1]
record_coefficients("final lasso", coefficients)
record_coefficients("nonzero lasso", coefficients[coefficients != 0])

# Principal component regression and partial least squares
set.seed(2)
record_summary("pcr", pcr(Salary ~ ., data = Hitters, scale = TRUE, validation = "CV"))
set.seed(1)
fit <- pcr(Salary ~ ., data = Hitters, subset = train, scale = TRUE, validation = "CV")
record_values("training pcr curve", MSEP(fit)$val[, 1, ])
record_test_error("pcr", predict(fit, x[-train, ], ncomp = 5))
fit <- pcr(y ~ x, scale = TRUE, ncomp = 5)
record_summary("final pcr", fit)
record_values("final pcr names", rownames(coef(fit)))
set.seed(1)
fit <- plsr(Salary ~ ., data = Hitters, subset = train, scale = TRUE, validation = "CV")
record_summary("training pls", fit)
record_test_error("pls", predict(fit, x[-train, ], ncomp = 1))
record_summary("final pls", plsr(Salary ~ ., data = Hitters, scale = TRUE, ncomp = 1))

write_outputs("r_reference/labs/chapter_6.json")

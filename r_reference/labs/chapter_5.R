# The analyses of the resampling lab, section 5.3 of James, Witten, Hastie and Tibshirani (2021),
# An Introduction to Statistical Learning, second edition. From the top of the checkout:
#
#   Rscript r_reference/labs/chapter_5.R
source("r_reference/labs/recorder.R")
library(ISLR2)
library(boot)

# The validation set approach
for (seed in 1:2) {
  set.seed(seed)
  train <- sample(392, 196)
  for (degree in 1:3) {
    fit <- lm(mpg ~ poly(horsepower, degree), Auto, subset = train)
    residuals <- Auto$mpg - predict(fit, Auto)
    record_values(paste("validation error, seed", seed, "degree", degree), mean(residuals[-train]^2))
  }
}

# Leave-one-out and ten-fold cross-validation
fit <- glm(mpg ~ horsepower, data = Auto)
record_values("glm coefficients", coef(fit))
record_values("lm coefficients", coef(lm(mpg ~ horsepower, Auto)))
record_values("leave-one-out delta", cv.glm(Auto, fit)$delta)
compute_errors <- function(K) {
  errors <- numeric(10)
  for (degree in 1:10) {
    fit <- eval(bquote(glm(mpg ~ poly(horsepower, .(degree)), data = Auto)))
    errors[degree] <- cv.glm(Auto, fit, K = K)$delta[1]
  }
  errors
}
record_values("leave-one-out errors", compute_errors(392))
set.seed(17)
record_values("ten-fold errors", compute_errors(10))

# The bootstrap of the minimum-variance allocation
compute_alpha <- function(data, rows) {
  covariance <- cov(data[rows, ])
  (covariance[2, 2] - covariance[1, 2]) / (covariance[1, 1] + covariance[2, 2] - 2 * covariance[1, 2])
}
record_values("alpha", compute_alpha(Portfolio, 1:100))
set.seed(7)
record_values("resampled alpha", compute_alpha(Portfolio, sample(100, 100, replace = TRUE)))
record_printout("alpha bootstrap", boot(Portfolio, compute_alpha, R = 1000))

# The bootstrap of regression coefficients
fit_linear <- function(data, rows) unname(coef(lm(mpg ~ horsepower, data[rows, ])))
record_values("linear coefficients", fit_linear(Auto, 1:392))
set.seed(1)
for (draw in 1:2) {
  record_values(paste("resampled coefficients", draw), fit_linear(Auto, sample(392, 392, replace = TRUE)))
}
record_printout("linear bootstrap", boot(Auto, fit_linear, R = 1000))
record_values("linear coefficient table", coef(summary(lm(mpg ~ horsepower, Auto))))

fit_quadratic <- function(data, rows) unname(coef(lm(mpg ~ horsepower + I(horsepower^2), data[rows, ])))
set.seed(1)
record_printout("quadratic bootstrap", boot(Auto, fit_quadratic, R = 1000))
record_values("quadratic coefficient table", coef(summary(lm(mpg ~ horsepower + I(horsepower^2), Auto))))

write_outputs("r_reference/labs/chapter_5.json")

# Estimates the constants of pyboot_cv/models/loess/degrees_of_freedom.py from the output of loess().
# Usage: Rscript r_reference/calibrate_loess.R
# The residual that it prints last is at rounding level, so the functional form is R's.
set.seed(1)
row_count <- 100
knots <- c(0, 0.1204, 0.2017, 0.2815, 0.3705, 0.4536, 0.5591, 0.7132, 0.8751, 1)

sample_fit <- function(dimension, degree) {
  x <- matrix(runif(row_count * dimension), row_count)
  y <- rnorm(row_count)
  size <- choose(dimension + degree, degree)
  span <- exp(runif(1, log((size + 2) / row_count), log(2)))
  fit <- suppressWarnings(loess(y ~ x, span = span, degree = degree, surface = "direct"))
  lower <- sqrt(size / row_count)
  z <- (sqrt(size / fit$trace.hat) - lower) / (1 - lower)
  excess <- log((row_count - c(fit$one.delta, fit$two.delta)) / fit$trace.hat)
  data.frame(case = paste(dimension, degree, 1:2), z = z, excess = excess)
}

cases <- expand.grid(replicate = 1:60, degree = 1:2, dimension = 1:4)
samples <- do.call(rbind, Map(sample_fit, cases$dimension, cases$degree))
samples <- subset(samples, z > 0 & z < 0.999)
# Double interior knots give a cubic spline with one continuous derivative. Its first coefficient is fixed at 0.
spline <- splines::splineDesign(c(0, 0, rep(knots, each = 2), 1, 1), samples$z)[, -1]
fit <- lm(log(excess) ~ 0 + case + case:log(z) + case:log(1 - z) + spline, samples)
is_spline <- startsWith(names(coef(fit)), "spline")
print(matrix(round(coef(fit)[!is_spline], 10), ncol = 3, dimnames = list(sort(unique(samples$case)), NULL)), digits = 11)
cat(0, sprintf("%.10f", coef(fit)[is_spline]), sep = ", ", fill = 110)
cat("Largest residual:", max(abs(resid(fit))), "\n")

# Records fits of gam and loess. It needs gam, boot, ISLR2 and jsonlite. From the top of the checkout:
#
#   Rscript r_reference/record_gam.R
#
# tests/models/gam and tests/models/loess fit the same cases.
suppressPackageStartupMessages({
  library(gam)
  library(ISLR2)
})
source("r_reference/labs/recorder.R")
incomplete <- Auto
incomplete$weight[c(3, 50)] <- NA
shown_rows <- seq(1, 300, 20)

gams <- list(
  splines = gam(mpg ~ s(horsepower, 4) + s(weight, 3) + year, data = Auto),
  fixed_spar = gam(mpg ~ s(log(weight), spar = 0.9) + poly(year, 2) + factor(origin), data = Auto),
  weighted = gam(mpg ~ s(acceleration) + year, data = Auto, weights = cylinders),
  incomplete = gam(mpg ~ s(weight) + year, data = incomplete),
  local = gam(mpg ~ lo(weight) + lo(year, span = 0.8), data = Auto),
  mixed = gam(mpg ~ lo(weight) + s(acceleration, 3), data = Auto),
  surface = gam(mpg ~ lo(year, acceleration) + weight, data = Auto),
  parametric = gam(mpg ~ weight + year, data = Auto),
  binomial = gam(I(mpg > 25) ~ s(acceleration, 3) + year, family = "binomial", data = Auto),
  poisson = gam(cylinders ~ s(acceleration) + year, family = "poisson", data = Auto),
  gamma = gam(mpg ~ s(weight) + year, family = "Gamma", data = Auto)
)
for (name in names(gams)) {
  fit <- gams[[name]]
  label <- function(output) paste(name, output)
  record_printout(label("print"), fit)
  record_printout(label("summary"), summary(fit))
  record_values(label("coefficients"), coef(fit))
  record_values(label("statistics"), c(deviance(fit), df.residual(fit), fit$null.deviance, AIC(fit)))
  record_values(label("residuals"), residuals(fit, "deviance")[shown_rows])
  record_values(label("new"), predict(fit, Auto[shown_rows, ], type = "response"))
  record_values(label("new_terms"), predict(fit, Auto[shown_rows, ], type = "terms"))
  record_values(label("se"), predict(fit, type = "response", se.fit = TRUE)$se.fit[shown_rows])
  record_values(label("terms_se"), predict(fit, type = "terms", se.fit = TRUE)$se.fit[shown_rows, , drop = FALSE])
  if (name != "incomplete") {
    set.seed(1)
    record_values(label("delta"), suppressWarnings(boot::cv.glm(Auto, fit, K = 5)$delta))
  }
}
record_printout("anova default", anova(gams$parametric, gams$splines))
record_printout("anova lm", anova(lm(mpg ~ weight + year, Auto), gams$splines))
record_printout("anova glm", anova(glm(I(mpg > 25) ~ year, binomial, Auto), gams$binomial))
early <- Auto[1:120, ]
record_values("leave-one-out", boot::cv.glm(early, gam(mpg ~ s(horsepower) + s(acceleration, 3), data = early))$delta)
# A lo term of degree 2 overruns its workspace and can crash R later, so it is fitted in a child process.
quadratic <- parallel::mcparallel(fitted(gam(mpg ~ lo(weight, degree = 2) + lo(year, acceleration), data = early)))
record_values("quadratic", parallel::mccollect(quadratic)[[1]])

loesses <- list(
  default = loess(mpg ~ weight, Auto),
  linear = loess(mpg ~ horsepower, Auto, span = 0.3, degree = 1),
  wide = loess(mpg ~ log(weight), Auto, span = 1.5),
  weighted = loess(mpg ~ weight, incomplete, weights = cylinders),
  surface = loess(mpg ~ weight + year, Auto, span = 0.4),
  unscaled = loess(mpg ~ acceleration + year + horsepower, Auto, degree = 1, normalize = FALSE)
)
new_rows <- transform(Auto[shown_rows, ], weight = weight * 1.2 + 0.5)
for (name in names(loesses)) {
  fit <- loesses[[name]]
  label <- function(output) paste("loess", name, output)
  record_printout(label("summary"), summary(fit))
  record_values(label("statistics"), c(fit$s, fit$enp, fit$trace.hat, fit$one.delta, fit$two.delta))
  record_values(label("residuals"), residuals(fit)[shown_rows])
  record_values(label("new"), as.data.frame(predict(fit, new_rows, se = TRUE)))
}
folds <- (seq_len(nrow(Auto)) - 1) %% 4
held_out <- lapply(0:3, function(fold) {
  predict_with <- function(surface) predict(loess(mpg ~ weight, Auto[folds != fold, ], surface = surface), Auto[folds == fold, ])
  interpolated <- predict_with("interpolate")
  ifelse(is.na(interpolated), predict_with("direct"), interpolated)
})
record_values("loess held_out", unsplit(held_out, folds))
write_outputs("r_reference/recorded_gam.json")

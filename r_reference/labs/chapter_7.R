# The analyses of the non-linear modelling lab, section 7.8 of James, Witten, Hastie and Tibshirani (2021),
# An Introduction to Statistical Learning, second edition. From the top of the checkout:
#
#   Rscript r_reference/labs/chapter_7.R
#
# For a figure, the values that it draws are recorded.
source("r_reference/labs/recorder.R")
suppressPackageStartupMessages({
  library(ISLR2)
  library(splines)
  library(gam)
})
grid <- data.frame(age = seq(min(Wage$age), max(Wage$age)))

compute_bands <- function(fit) {
  predicted <- predict(fit, grid, se.fit = TRUE)
  predicted$fit + outer(predicted$se.fit, c(0, 2, -2))
}

record_term_plots <- function(name, fit) {
  plotted <- preplot.Gam(fit)
  bands <- lapply(plotted, function(term) {
    rows <- match(sort(unique(term$x)), term$x)
    term$y[rows] + outer(term$se.y[rows], c(0, -2, 2))
  })
  record_values(name, do.call(rbind, bands))
}

# Polynomials and step functions
quartic <- lm(wage ~ poly(age, 4), Wage)
raw_quartic <- lm(wage ~ poly(age, 4, raw = T), Wage)
record_values("quartic coefficients", coef(summary(quartic)))
record_values("raw quartic coefficients", coef(summary(raw_quartic)))
record_values("coefficients of powers", coef(lm(wage ~ age + I(age^2) + I(age^3) + I(age^4), Wage)))
record_values("coefficients of cbind", coef(lm(wage ~ cbind(age, age^2, age^3, age^4), Wage)))
record_values("quartic figure", compute_bands(quartic))
record_values("difference between bases", max(abs(predict(quartic, grid) - predict(raw_quartic, grid))))
degrees <- lapply(c("age", sprintf("poly(age, %d)", 2:5)), function(term) lm(reformulate(term, "wage"), Wage))
record_printout("anova of degrees", do.call(anova, degrees))
record_values("quintic coefficients", coef(summary(degrees[[5]])))
record_values("squared t statistic", coef(summary(degrees[[5]]))[3, "t value"]^2)
record_printout("anova with education", anova(
  lm(wage ~ education + age, Wage), lm(wage ~ education + poly(age, 2), Wage), lm(wage ~ education + poly(age, 3), Wage)
))
logit <- glm(I(wage > 250) ~ poly(age, 4), binomial, Wage)
record_values("logit figure", plogis(compute_bands(logit)))
record_values("logit probabilities", as.data.frame(predict(logit, grid, type = "response", se.fit = TRUE)[1:2]))
record_values("age intervals", levels(cut(Wage$age, 4)))
record_values("age interval counts", table(cut(Wage$age, 4)))
record_values("step function coefficients", coef(summary(lm(wage ~ cut(age, 4), Wage))))

# Splines and local regression
record_values("regression spline figure", compute_bands(lm(wage ~ bs(age, knots = c(25, 40, 60)), Wage)))
record_values("basis dimensions from knots", dim(bs(Wage$age, knots = c(25, 40, 60))))
record_values("basis dimensions from df", dim(bs(Wage$age, df = 6)))
record_values("basis knots", attr(bs(Wage$age, df = 6), "knots"))
record_values("natural spline figure", compute_bands(lm(wage ~ ns(age, df = 4), Wage)))
tuned <- suppressWarnings(smooth.spline(Wage$age, Wage$wage, cv = TRUE))
record_values("smoothing spline df", tuned$df)
record_values("smoothing spline figure", cbind(smooth.spline(Wage$age, Wage$wage, df = 16)$y, tuned$y))
record_values("loess figure", sapply(c(0.2, 0.5), function(span) predict(loess(wage ~ age, Wage, span = span), grid)))

# Generalised additive models
record_term_plots("natural spline terms figure", lm(wage ~ ns(year, 4) + ns(age, 5) + education, Wage))
without_year <- gam(wage ~ s(age, 5) + education, data = Wage)
linear_year <- gam(wage ~ year + s(age, 5) + education, data = Wage)
smooth_year <- gam(wage ~ s(year, 4) + s(age, 5) + education, data = Wage)
record_term_plots("smoothing spline terms figure", smooth_year)
record_printout("anova of gams", anova(without_year, linear_year, smooth_year, test = "F"))
record_printout("gam summary", summary(smooth_year))
record_values("gam predictions", predict(linear_year, Wage)[seq(1, 3000, 50)])
record_term_plots("local terms figure", gam(wage ~ s(year, df = 4) + lo(age, span = 0.7) + education, data = Wage))
high_earners <- I(wage > 250) ~ year + s(age, df = 5) + education
record_term_plots("logit terms figure", gam(high_earners, binomial, Wage))
record_values("high earners by education", unclass(table(Wage$education, Wage$wage > 250)))
record_term_plots("logit subset terms figure", gam(high_earners, binomial, Wage, subset = education != "1. < HS Grad"))
surface <- suppressWarnings(gam(wage ~ lo(year, age, span = 0.5) + education, data = Wage))
record_values("surface figure", predict(surface, type = "terms")[seq(1, 3000, 50), ])
write_outputs("r_reference/labs/chapter_7.json")

# The analyses of the linear regression lab, section 3.6 of James, Witten, Hastie and Tibshirani (2021),
# An Introduction to Statistical Learning, second edition. From the top of the checkout:
#
#   Rscript r_reference/labs/chapter_3.R
source("r_reference/labs/recorder.R")
library(ISLR2)

# One predictor
record_values("Boston head", head(Boston))
simple_fit <- lm(medv ~ lstat, Boston)
record_printout("simple fit", simple_fit)
record_printout("simple summary", summary(simple_fit))
record_values("simple coefficients", coef(simple_fit))
record_values("simple intervals", confint(simple_fit))
for (interval in c("confidence", "prediction")) {
  record_values(paste(interval, "intervals"), predict(simple_fit, data.frame(lstat = c(5, 10, 15)), interval = interval))
}
plotted <- cbind(predict(simple_fit), residuals(simple_fit), rstudent(simple_fit), hatvalues(simple_fit))
record_values("diagnostics", plotted[seq(1, 506, 25), ])
record_values("largest leverage", which.max(hatvalues(simple_fit)))

# Several predictors
record_printout("two predictors", summary(lm(medv ~ lstat + age, Boston)))
full_fit <- lm(medv ~ ., Boston)
record_printout("all predictors", summary(full_fit))
record_values("R squared", summary(full_fit)$r.squared)
record_values("residual standard error", summary(full_fit)$sigma)
record_values("variance inflation", car::vif(full_fit))
record_printout("without age", summary(lm(medv ~ . - age, Boston)))
record_printout("updated without age", update(full_fit, ~ . - age))

# Interactions and transformations
record_printout("interaction", summary(lm(medv ~ lstat * age, Boston)))
quadratic_fit <- lm(medv ~ lstat + I(lstat^2), Boston)
record_printout("quadratic", summary(quadratic_fit))
record_printout("anova", anova(simple_fit, quadratic_fit))
record_printout("degree 5", summary(lm(medv ~ poly(lstat, 5), Boston)))
record_printout("logarithm", summary(lm(medv ~ log(rm), Boston)))

# Qualitative predictors
record_values("Carseats head", head(Carseats[sapply(Carseats, is.numeric)]))
record_printout("Carseats", summary(lm(Sales ~ . + Income:Advertising + Price:Age, Carseats)))
record_values("shelf contrasts", contrasts(Carseats$ShelveLoc))

write_outputs("r_reference/labs/chapter_3.json")

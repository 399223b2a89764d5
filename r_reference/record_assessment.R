# Records the results of caret, pROC and car for the tests of the assessment functions. From the top of the checkout:
#
#   Rscript r_reference/record_assessment.R
source("r_reference/labs/recorder.R")
library(ISLR2)
suppressMessages({
  library(caret)
  library(pROC)
})

# Small samples have empty rows and columns, and large ones have vanishing p-values.
for (seed in 1:36) {
  set.seed(seed)
  classes <- c("low", "medium", "very high", "x")[seq_len(c(2, 2, 3, 4)[seed %% 4 + 1])]
  row_count <- c(3, 40, 2000)[seed %% 3 + 1]
  observed <- sample(classes, row_count, TRUE)
  predicted <- ifelse(runif(row_count) < seed / 50, observed, sample(classes, row_count, TRUE))
  matrix <- confusionMatrix(
    factor(predicted, classes), factor(observed, classes), classes[seed %/% 4 %% 2 + 1],
    prevalence = if (seed %% 20 == 0) 0.1, mode = c("sens_spec", "prec_recall", "everything")[seed %/% 3 %% 3 + 1]
  )
  record_printout(paste("confusion printout", seed), matrix)
  record_values(paste("confusion overall", seed), matrix$overall)
  record_values(paste("confusion by class", seed), matrix$byClass)
}

for (seed in 1:8) {
  set.seed(seed)
  y <- rbinom(10 * seed, 1, 0.5)
  score <- round(rnorm(10 * seed, y * (seed - 4.5) / 2), seed %% 2)
  score[seed] <- NA
  curve <- suppressMessages(roc(y, score))
  record_printout(paste("roc printout", seed), curve)
  record_values(paste("roc curve", seed), cbind(curve$thresholds, curve$sensitivities, curve$specificities))
  record_values(paste("roc interval", seed), as.numeric(ci.auc(curve, conf.level = 0.9)))
}
curve <- roc(Carseats$ShelveLoc, Carseats$Sales, levels = c("Good", "Medium"), direction = "<")
record_values("roc levels", as.numeric(ci.auc(curve)))

probability <- fitted(glm(default ~ balance, binomial, Default))
bins <- calibration(Default$default ~ probability, class = "Yes")$data
record_values("calibration", bins[c("Percent", "Lower", "Upper", "Count", "midpoint")])
record_values("calibration bins", bins$bin)

record_values("vif weighted", car::vif(lm(mpg ~ wt + hp + disp, mtcars, weights = qsec)))
record_values("vif generalised", car::vif(lm(Sales ~ Price + ShelveLoc * US + poly(Age, 2), Carseats)))
record_values("vif binomial", car::vif(glm(default ~ ., binomial, Default)))
record_values("vif negative binomial", car::vif(MASS::glm.nb(Population ~ Price + Sales, Carseats)))
record_values("vif no intercept", suppressWarnings(car::vif(lm(mpg ~ wt + hp - 1, mtcars))))

write_outputs("r_reference/assessment.json")

# Records e1071's results for tests/models/naive_bayes. From the top of the checkout:
#
#   Rscript r_reference/record_naive_bayes.R
source("r_reference/labs/recorder.R")
library(ISLR2)
library(e1071)

record_fit <- function(name, fit, newdata) {
  record_printout(paste(name, "printout"), fit)
  record_values(paste(name, "posterior"), predict(fit, newdata, type = "raw"))
  record_values(paste(name, "classes"), as.character(predict(fit, newdata)))
}

record_fit("factors", naiveBayes(ShelveLoc ~ ., Carseats), Carseats[1:30, ])
record_fit("logical response", naiveBayes(I(am > 0) ~ wt + hp, mtcars), mtcars)

# Most levels of education have no row in the subset, and some frequencies are 0.
for (laplace in c(0, 0.5)) {
  fit <- naiveBayes(jobclass ~ education + maritl + age, Wage, laplace, subset = 1:6)
  record_fit(paste("unused levels, laplace", laplace), fit, Wage[1:30, ])
}

incomplete <- Carseats[c("ShelveLoc", "Sales", "Price", "US")]
for (column in 2:4) incomplete[seq(column - 1, 400, 3), column] <- NA
incomplete$ShelveLoc[c(4, 9)] <- NA
record_fit("no complete row", naiveBayes(ShelveLoc ~ ., incomplete), incomplete[1:30, ])

# Class a has a deviation of 0, and the last new values have a density of 0 in one class or in both.
degenerate <- data.frame(y = rep(c("a", "b"), each = 3), x = c(0.1, 0.1, 0.1, 1, 2, 3))
fit <- naiveBayes(y ~ x, degenerate)
newdata <- data.frame(x = c(0.1, 0.101, 0.11, 0.2, 12, 100))
record_fit("zero deviation", fit, newdata)
record_values("threshold", predict(fit, newdata, type = "raw", threshold = 0.05))

tied <- data.frame(y = c("a", "a", "b", "b"), x = c(TRUE, FALSE, TRUE, FALSE))
record_fit("tie", naiveBayes(y ~ x, tied, laplace = 1), tied)

folds <- (seq_len(400) - 1) %% 5
posterior <- matrix(0, 400, 3)
for (fold in 0:4) {
  fit <- naiveBayes(ShelveLoc ~ ., Carseats[folds != fold, ])
  posterior[folds == fold, ] <- predict(fit, Carseats[folds == fold, ], type = "raw")
}
record_values("held-out posterior", posterior[1:30, ])

write_outputs("r_reference/naive_bayes.json")

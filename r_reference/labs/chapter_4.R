# The analyses of the classification lab, section 4.7 of James, Witten, Hastie and Tibshirani (2021),
# An Introduction to Statistical Learning, second edition. From the top of the checkout:
#
#   Rscript r_reference/labs/chapter_4.R
source("r_reference/labs/recorder.R")
library(ISLR2)
library(MASS)
library(class)
library(e1071)

record_classification <- function(name, predicted, observed) {
  record_values(paste(name, "table"), table(factor(predicted, levels(observed)), observed))
  record_values(paste(name, "accuracy"), mean(predicted == observed))
}

# The stock market data
record_values("Smarket names", names(Smarket))
record_values("Smarket dimensions", dim(Smarket))
record_values("Smarket summary", sapply(Smarket[-9], summary))
record_values("Smarket directions", summary(Smarket$Direction))
record_values("Smarket correlations", cor(Smarket[-9]))

# Logistic regression
fit <- glm(Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume, binomial, Smarket)
record_printout("logit summary", summary(fit))
record_values("logit coefficients", coef(fit))
record_values("logit coefficient table", summary(fit)$coefficients)
record_values("logit p-values", summary(fit)$coefficients[, 4])
probabilities <- predict(fit, type = "response")
record_values("logit probabilities", probabilities[1:10])
record_values("direction contrasts", contrasts(Smarket$Direction))
record_classification("logit training", ifelse(probabilities > 0.5, "Up", "Down"), Smarket$Direction)

train <- Smarket$Year < 2005
test <- Smarket[!train, ]
record_values("test dimensions", dim(test))
fit <- glm(Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume, binomial, Smarket, subset = train)
predicted <- ifelse(predict(fit, test, type = "response") > 0.5, "Up", "Down")
record_classification("logit test", predicted, test$Direction)
record_values("logit test error", mean(predicted != test$Direction))
fit <- glm(Direction ~ Lag1 + Lag2, binomial, Smarket, subset = train)
record_classification("two lags", ifelse(predict(fit, test, type = "response") > 0.5, "Up", "Down"), test$Direction)
record_values("two lags new rows", predict(fit, data.frame(Lag1 = c(1.2, 1.5), Lag2 = c(1.1, -0.8)), type = "response"))

# Discriminant analysis
fit <- lda(Direction ~ Lag1 + Lag2, Smarket, subset = train)
record_printout("lda", fit)
prediction <- predict(fit, test)
record_values("lda scores", prediction$x)
record_classification("lda", prediction$class, test$Direction)
down <- prediction$posterior[, "Down"]
record_values("lda at least 0.5", sum(down >= 0.5))
record_values("lda below 0.5", sum(down < 0.5))
record_values("lda posterior", down[1:20])
record_values("lda classes", prediction$class[1:20])
record_values("lda above 0.9", sum(down > 0.9))
fit <- qda(Direction ~ Lag1 + Lag2, Smarket, subset = train)
record_printout("qda", fit)
record_classification("qda", predict(fit, test)$class, test$Direction)

# Naive Bayes
fit <- naiveBayes(Direction ~ Lag1 + Lag2, Smarket, subset = train)
record_printout("naive Bayes", fit)
lag <- Smarket$Lag1[train & Smarket$Direction == "Down"]
record_values("lag mean", mean(lag))
record_values("lag deviation", sd(lag))
record_classification("naive Bayes", predict(fit, test), test$Direction)
record_values("naive Bayes posterior", predict(fit, test, type = "raw")[1:5, ])

# Nearest neighbours
lags <- Smarket[c("Lag1", "Lag2")]
set.seed(1)
for (k in c(1, 3)) {
  predicted <- knn(lags[train, ], lags[!train, ], Smarket$Direction[train], k)
  record_classification(paste("Smarket k =", k), predicted, test$Direction)
}

record_values("Caravan dimensions", dim(Caravan))
record_values("Caravan purchases", summary(Caravan$Purchase))
standardized <- scale(Caravan[-86])
record_values("Caravan variances", sapply(Caravan[1:2], var))
record_values("standardized variances", apply(standardized[, 1:2], 2, var))
held_out <- 1:1000
observed <- Caravan$Purchase[held_out]
record_values("purchase rate", mean(observed != "No"))
set.seed(1)
for (k in c(1, 3, 5)) {
  predicted <- knn(standardized[-held_out, ], standardized[held_out, ], Caravan$Purchase[-held_out], k)
  record_classification(paste("Caravan k =", k), predicted, observed)
}
fit <- suppressWarnings(glm(Purchase ~ ., binomial, Caravan, subset = -held_out))
probabilities <- predict(fit, Caravan[held_out, ], type = "response")
for (cutoff in c(0.5, 0.25)) {
  record_classification(paste("Caravan cutoff", cutoff), ifelse(probabilities > cutoff, "Yes", "No"), observed)
}

# Poisson regression
record_values("Bikeshare dimensions", dim(Bikeshare))
record_values("Bikeshare names", names(Bikeshare))
treatment_fit <- lm(bikers ~ mnth + hr + workingday + temp + weathersit, Bikeshare)
record_printout("Bikeshare lm summary", summary(treatment_fit))
fits <- list(
  lm = lm(bikers ~ mnth + hr + workingday + temp + weathersit, Bikeshare,
    contrasts = list(hr = "contr.sum", mnth = "contr.sum")
  ),
  poisson = glm(bikers ~ mnth + hr + workingday + temp + weathersit, poisson, Bikeshare,
    contrasts = list(hr = "contr.sum", mnth = "contr.sum")
  )
)
record_values("squared difference between codings", sum((predict(treatment_fit) - predict(fits$lm))^2))
record_values("codings predict alike", isTRUE(all.equal(predict(treatment_fit), predict(fits$lm))))
for (name in names(fits)) {
  record_printout(paste(name, "summary with sum contrasts"), summary(fits[[name]]))
  months <- coef(fits[[name]])[2:12]
  hours <- coef(fits[[name]])[13:35]
  record_values(paste(name, "month effects"), c(months, -sum(months)))
  record_values(paste(name, "hour effects"), c(hours, -sum(hours)))
}
record_values("Poisson means", predict(fits$poisson, type = "response")[seq(1, 8645, 500)])

write_outputs("r_reference/labs/chapter_4.json")

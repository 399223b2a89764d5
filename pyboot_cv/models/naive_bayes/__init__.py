"""The naive Bayes classifier, as in e1071."""

# Records the folds that caret and rsample draw. It needs both, and jsonlite. From the top of the checkout:
#
#   Rscript r_reference/record_folds.R r_reference/recorded_folds.jsonl
#
# A second argument gives more random cases of each kind. The first line has the versions, and each other line a case.
icuSetCollate(locale = "en_US")
arguments <- commandArgs(TRUE)
rounds <- if (length(arguments) > 1) as.integer(arguments[2]) else 2

insert_missing <- function(x) replace(x, sample(length(x), 3), NA)
kinds <- list(
  none = function(n) NULL,
  factor = function(n) factor(sample(c("low", "mid", "high"), n, TRUE), c("low", "unused", "mid", "high")),
  ordered = function(n) ordered(sample(c(2, 10, 1), n, TRUE)),
  text = function(n) sample(c("b", "A", "a", "B", "_z"), n, TRUE),
  logical = function(n) runif(n) < 0.3,
  small_classes = function(n) sample(letters[1:6], n, TRUE, c(1, 30, 3, 10, 2, 20)),
  one_large_class = function(n) sample(c("x", "y"), n, TRUE, c(1, 20)),
  only_small_classes = function(n) as.character(sample(rep_len(1:14, n))),
  missing_classes = function(n) insert_missing(sample(c("u", "v"), n, TRUE)),
  binary = function(n) rbinom(n, 1, 0.4),
  few_values = function(n) sample(c(2, 10, 0.5, -1, 30), n, TRUE, c(5, 5, 4, 3, 1)),
  counts = function(n) rpois(n, 2.5),
  mostly_zero = function(n) rbinom(n, 1, 0.4) * round(rexp(n), 1),
  continuous = function(n) round(rnorm(n, 0, 12), 1),
  wide = function(n) signif(rlnorm(n, 6, 3), 3),
  missing_numbers = function(n) insert_missing(round(rnorm(n), 2))
)

draws <- list(
  caret = function(n, K, strata) caret::createFolds(if (is.null(strata)) seq_len(n) else strata, K, list = FALSE),
  rsample = function(n, K, strata) {
    data <- data.frame(row = seq_len(n))
    data$s <- strata
    splits <- (if (is.null(strata)) rsample::vfold_cv(data, K) else rsample::vfold_cv(data, K, strata = "s"))$splits
    labels <- integer(n)
    for (fold in seq_along(splits)) labels[rsample::assessment(splits[[fold]])$row] <- fold
    labels
  }
)

record_case <- function(kind, round) {
  seed <- 100 * round + match(kind, names(kinds))
  sample_kind <- if (seed %% 5 == 0) "Rounding" else "Rejection"
  set.seed(seed, sample.kind = "Rejection")
  n <- sample(if (round %% 2) 60:130 else 12:59, 1)
  K <- sample(c(2, 3, 5, 10), 1)
  strata <- kinds[[kind]](n)
  case <- list(kind = kind, n = n, K = K, seed = seed, sample_kind = sample_kind)
  case$strata <- strata
  case$levels <- levels(strata)
  # caret puts rows without a label in no fold.
  for (like in if (anyNA(strata)) "rsample" else names(draws)) {
    set.seed(seed, sample.kind = sample_kind)
    case[[like]] <- list(labels = draws[[like]](n, K, strata), following = runif(1))
  }
  case
}

versions <- list(R = format(getRversion()))
for (package in names(draws)) versions[[package]] <- format(packageVersion(package))
invisible(lapply(names(draws), loadNamespace))
grid <- expand.grid(kind = names(kinds), round = seq_len(rounds), stringsAsFactors = FALSE)
cases <- suppressWarnings(Map(record_case, grid$kind, grid$round))
encode_json_line <- function(x) jsonlite::toJSON(x, digits = I(15), auto_unbox = TRUE, na = "null")
writeLines(vapply(c(list(versions), cases), encode_json_line, ""), arguments[1])

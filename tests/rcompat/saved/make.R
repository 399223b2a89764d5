# Writes the files that test_data_files.py reads. Run it in the output directory.
# It needs the packages tibble and data.table.
kinds <- data.frame(
  real = c(1.5, NA, -Inf),
  whole = c(7L, NA, -2L),
  down = 3:1,
  flag = c(TRUE, NA, FALSE),
  text = c("Z\u00fcrich", NA, "NA"),
  latin = iconv(c("caf\u00e9", "", "b"), "UTF-8", "latin1"),
  digits = as.character(c(0.1 + 0.2, NA, 1e5)),
  group = factor(c("\u6771\u4eac", NA, "b"), levels = c("\u6771\u4eac", "unused", "b")),
  grade = ordered(c("high", "low", NA), levels = c("low", "high")),
  day = as.Date(c("2020-02-29", NA, "1600-01-01")),
  time = as.POSIXct(c("2021-07-01 12:30:00.25", NA, "1969-12-31 23:00:00"), tz = "America/New_York"),
  wait = as.difftime(c(1.5, NA, 36), units = "hours"),
  row.names = c("a", "\u00df", "c")
)
saveRDS(kinds, "kinds.rds")

tibble <- tibble::tibble(x = c(2, 4), g = factor(c("b", "a")))
table <- data.table::data.table(x = c(2, 4), g = factor(c("b", "a")), key = "x")
fit <- lm(x ~ 1, tibble)
save(tibble, table, fit, file = "several.RData")

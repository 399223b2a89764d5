# Records named outputs of an R script as JSON, which tests/recorded_outputs.py compares with Python's.
recorded_outputs <- list()

add_output <- function(name, output) {
  stopifnot(!name %in% names(recorded_outputs))
  recorded_outputs[[name]] <<- output
}

# Records the lines that the console prints for `object`.
record_printout <- function(name, object) {
  force(object)
  add_output(name, list(printout = I(utils::capture.output(print(object)))))
}

# Records the numbers or labels of a vector, factor, matrix or data frame, row by row, in full precision.
record_values <- function(name, object) {
  if (is.factor(object)) object <- as.character(object)
  if (length(dim(object)) == 2) object <- t(as.matrix(object))
  add_output(name, list(values = I(as.vector(object))))
}

# Writes one output to a line.
write_outputs <- function(path) {
  encoded <- vapply(recorded_outputs, jsonlite::toJSON, "", digits = I(15), na = "string")
  entries <- paste0('"', names(encoded), '": ', encoded, collapse = ",\n")
  writeLines(enc2utf8(c("{", entries, "}")), path, useBytes = TRUE)
}

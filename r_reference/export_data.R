# Writes pyboot_cv/datasets/data. Run it from the top of the checkout:
#
#   pip download --no-deps ISLP==0.6.0
#   Rscript r_reference/export_data.R islp-0.6.0-py3-none-any.whl
#
# The textbook sets are the wheel's CSV files, unchanged. ISLR2 supplies only their types and levels.
# Three come from ISLR2 itself: the wheel's College and Hitters lack the row names, and its Credit has other columns.
wheel <- commandArgs(trailingOnly = TRUE)[1]
textbook <- c("Auto", "Bikeshare", "Boston", "Caravan", "Carseats", "Default", "Portfolio", "Smarket", "Wage", "Weekly")
from_r <- list(
  College = ISLR2::College, Credit = ISLR2::Credit, Hitters = ISLR2::Hitters, faithful = datasets::faithful,
  mammals = MASS::mammals, mpg = as.data.frame(ggplot2::mpg), mtcars = datasets::mtcars, nodal = boot::nodal
)
named_rows <- c("College", "Hitters", "mammals", "mtcars")

write_set <- function(name, write) {
  file <- gzfile(sprintf("pyboot_cv/datasets/data/%s.csv.gz", name), "w", compression = 9)
  on.exit(close(file))
  write(file)
}
for (name in textbook) {
  write_set(name, function(file) writeLines(readLines(unz(wheel, sprintf("ISLP/data/%s.csv", name))), file))
}
for (name in names(from_r)) {
  write_set(name, function(file) write.table(from_r[[name]], file, sep = ",", row.names = name %in% named_rows))
}

get_column_type <- function(column) {
  if (is.factor(column)) return(I(levels(column)))
  switch(typeof(column), double = "float64", integer = "int64", character = "str")
}
sets <- c(sapply(textbook, getExportedValue, ns = "ISLR2", simplify = FALSE), from_r)
schema <- lapply(sets[sort(names(sets), method = "radix")], lapply, get_column_type)
jsonlite::write_json(schema, "pyboot_cv/datasets/data/schema.json", auto_unbox = TRUE, pretty = TRUE)

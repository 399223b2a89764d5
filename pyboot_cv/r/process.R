# The script of an R subprocess that serves one call. Its arguments are the path of the message file,
# the marker line that signals a callback to Python, and the path of evaluate.R.
local(envir = new.env(parent = asNamespace("stats")), {
  arguments <- commandArgs(trailingOnly = TRUE)
  message_path <- arguments[1]
  job <- readRDS(message_path)
  unlink(message_path)
  .libPaths(job$libraries)
  # The code and the names are UTF-8, which R cannot match in the C locale.
  if (!l10n_info()[["UTF-8"]]) Sys.setlocale("LC_CTYPE", "C.UTF-8")
  # Otherwise a plot would leave Rplots.pdf in the working directory.
  options(device = function(...) grDevices::pdf(NULL))

  make_callback <- function(name) function(...) {
    saveRDS(list(name = name, arguments = list(...)), message_path, compress = FALSE)
    cat("\n", arguments[2], "\n", sep = "")
    flush(stdout())
    input <- file("stdin")
    on.exit(close(input))
    readLines(input, 1)
    readRDS(message_path)
  }
  evaluate <- eval(parse(arguments[3]), new.env(parent = asNamespace("stats")))
  functions <- sapply(job$functions, make_callback, simplify = FALSE)
  saveRDS(evaluate(job$code, c(job$values, functions)), message_path, compress = FALSE)
})

# Records caret's results for the cases of train_cases.R, one to a line. From the top of the checkout:
#
#   Rscript r_reference/record_train.R
source("r_reference/train_cases.R")
writeLines(vapply(0:65, run_train_case, ""), "r_reference/recorded_train.jsonl")
writeLines(vapply(0:29, run_partition_case, ""), "r_reference/recorded_partition.jsonl")

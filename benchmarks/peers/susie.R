# Usage: Rscript susie.R FOLDER LOCI EFFECTS VARIANCE ODDS. Each locus's file holds its z-scores and then their LD.
suppressMessages(library(susieR))
args <- commandArgs(trailingOnly = TRUE)
for (number in seq_len(as.integer(args[2])) - 1) {
  path <- file.path(args[1], paste0(number, ".bin"))
  values <- readBin(path, "double", file.size(path) / 8)
  p <- floor(sqrt(length(values)))
  z <- values[1:p]
  R <- matrix(values[-(1:p)], p)
  started <- proc.time()
  fit <- suppressWarnings(suppressMessages(susie_rss(
    z, R, L = as.integer(args[3]), prior_variance = as.numeric(args[4]), estimate_prior_variance = FALSE,
    null_weight = 1 - p * as.numeric(args[5])  # it weighs no effect as 1, whatever this is
  )))
  cat("\nRESULT", sum((proc.time() - started)[1:2]), "\n")
  writeBin(unname(fit$pip), file.path(args[1], paste0(number, ".pip")))
}

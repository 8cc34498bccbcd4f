# Usage: Rscript gsva.R FOLDER OUT. Prints the CPU seconds of GSVA on all people and a few genes, which is nearly all
# kernel, and on all genes and sets and a few people, which is nearly all walk.
suppressMessages(library(GSVA))
arguments <- commandArgs(TRUE)
levels <- function(name) t(as.matrix(read.delim(file.path(arguments[1], name), row.names = 1, check.names = FALSE)))
lines <- strsplit(readLines(file.path(arguments[1], "sets.gmt")), "\t")
sets <- setNames(lapply(lines, function(cells) cells[-(1:2)]), sapply(lines, `[`, 1))
run <- function(x, sets) {
  seconds <- system.time(scores <- suppressWarnings(gsva(x, sets, min.sz = 5, max.sz = 500, verbose = FALSE)))
  list(scores = scores, seconds = seconds[["user.self"]] + seconds[["sys.self"]])
}
few_genes <- levels("few_genes.tsv")
few_people <- levels("few_people.tsv")
kernel <- run(few_genes, list(one = rownames(few_genes)[1:20]))
whole <- run(few_people, sets)
# What does not grow with the people, such as matching names, is timed on ten of them and taken off.
fixed <- run(few_people[, 1:10], sets)
write.csv(t(whole$scores), arguments[2], row.names = FALSE)
cat("RESULT", kernel$seconds, (whole$seconds - fixed$seconds) * ncol(few_people) / (ncol(few_people) - 10), "\n")

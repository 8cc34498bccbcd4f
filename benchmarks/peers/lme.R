# Usage: Rscript lme.R FILE; the file has the columns y and x, the prediction, then a column per variant.
# Fits y ~ x + sum of the variants, with an independent random effect of each. Prints CPU seconds, effect and its error.
suppressMessages(library(nlme))
data <- read.delim(commandArgs(trailingOnly = TRUE)[1])
variants <- as.matrix(data[-(1:2)])
frame <- data.frame(y = data$y, x = data$x, total = rowSums(variants), everyone = 1)
frame$variants <- variants
cost <- system.time(fit <- lme(y ~ x + total, frame, list(everyone = pdIdent(~ variants - 1))))
cat("RESULT", cost[["user.self"]] + cost[["sys.self"]], format(c(fixef(fit)[["x"]], sqrt(vcov(fit)["x", "x"])), digits = 12), "\n")

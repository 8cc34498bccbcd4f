# Usage: Rscript stage1.R step|glmnet FILE ...; each file has the column y, then a column per variant.
# Prints, per file, the CPU seconds of the fit alone and then its coefficient for every variant.
arguments <- commandArgs(trailingOnly = TRUE)
if (arguments[1] == "glmnet") suppressMessages(library(glmnet))
for (file in arguments[-1]) {
  data <- read.delim(file)
  weights <- setNames(numeric(ncol(data) - 1), names(data)[-1])
  set.seed(1)
  if (arguments[1] == "step") {
    cost <- system.time(fit <- step(lm(y ~ ., data), direction = "backward", trace = 0))
    weights[names(coef(fit))[-1]] <- coef(fit)[-1]
  } else {
    x <- as.matrix(data[-1])
    cost <- system.time(fit <- cv.glmnet(x, data$y, alpha = 0.5, nfolds = 10))
    weights[] <- coef(fit, s = "lambda.min")[-1]
  }
  cat("RESULT", cost[["user.self"]] + cost[["sys.self"]], format(weights, digits = 15), "\n")
}

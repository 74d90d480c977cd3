# The gastric-msi recipe in R, for training_speed.py. Prints the seconds of the nested validation, its mean AUC, and
# the seconds of one cv.glmnet on the 200 features that mRMR keeps and on all features.
suppressMessages(library(glmnet))
table <- read.csv(commandArgs(TRUE)[1])
x <- as.matrix(table[, -(1:3)])
y <- table$outcome
set.seed(0)

stratified <- function(y, count) {
  folds <- integer(length(y))
  folds[order(y, runif(length(y)))] <- seq_along(y) %% count + 1
  folds
}

mrmr <- function(z, y, keep) {
  information <- function(r) -0.5 * log(pmax(1 - r^2, 1e-15))
  relevance <- information(drop(cor(z, y)))
  redundancy <- numeric(ncol(z))
  chosen <- integer(keep)
  for (k in seq_len(keep)) {
    chosen[k] <- which.max(relevance - redundancy / max(k - 1, 1))
    relevance[chosen[k]] <- -Inf
    redundancy <- redundancy + information(drop(crossprod(z, z[, chosen[k]])) / (nrow(z) - 1))
  }
  chosen
}

lasso <- function(z, y) cv.glmnet(z, y, family = "binomial", type.measure = "mse", foldid = stratified(y, 10))

fit <- function(x, y) {
  z <- scale(x)
  kept <- mrmr(z, y, 200)
  model <- lasso(z[, kept], y)
  score <- function(x) {
    z <- scale(x[, kept], attr(z, "scaled:center")[kept], attr(z, "scaled:scale")[kept])
    drop(predict(model, z, s = "lambda.min"))
  }
  falling <- order(scores <- score(x), decreasing = TRUE)
  youden <- cumsum(y[falling]) / sum(y) - cumsum(1 - y[falling]) / sum(1 - y)
  list(score = score, cutoff = scores[falling][which.max(youden)])
}

auc <- function(y, scores) (mean(rank(scores)[y == 1]) - (sum(y) + 1) / 2) / sum(1 - y)

nested <- system.time({
  final <- fit(x, y)
  areas <- replicate(5, {
    folds <- stratified(y, 5)
    sapply(1:5, function(fold) {
      test <- folds == fold
      auc(y[test], fit(x[!test, ], y[!test])$score(x[test, ]))
    })
  })
})[["elapsed"]]
if (length(commandArgs(TRUE)) > 1) quit()

alone <- function(z) median(replicate(5, system.time(lasso(z, y))[["elapsed"]]))
cat(nested, mean(areas), alone(x[, mrmr(scale(x), y, 200)]), alone(x), "\n")

# Writes synthetic tables, and R's results for them to expected.json, for test_r_reference.py.
# Run from this directory: Rscript compute.R. Requires glmnet, survival, psych, sva and jsonlite.
suppressMessages({library(glmnet); library(survival); library(psych); library(sva); library(jsonlite)})
source("mrmr.R")
set.seed(1)

# 30 features in 6 correlated blocks, on different scales, with a shift and a gain for each of 3 batches.
case_count <- 90; feature_count <- 30
draw_normal <- function(row_count, column_count, ...) matrix(rnorm(row_count * column_count, ...), row_count)
signal <- draw_normal(case_count, 6)[, rep(1:6, 5)] + draw_normal(case_count, feature_count)
batch <- rep(1:3, c(45, 30, 15))
x <- signal * exp(draw_normal(3, feature_count, sd = 0.3))[batch, ] + draw_normal(3, feature_count, sd = 0.5)[batch, ]
x <- signif(sweep(x, 2, 10^(1:feature_count %% 4), "*"), 4)
colnames(x) <- paste0("feature_", 1:feature_count)
risk <- drop(signal[, 1:3] %*% c(0.9, -0.7, 0.5))
event_time <- rexp(case_count, exp(risk / 2) / 20); censoring_time <- runif(case_count, 5, 70)
cases <- data.frame(outcome = rbinom(case_count, 1, plogis(risk)), time = ceiling(pmin(event_time, censoring_time)),
                    event = as.numeric(event_time <= censoring_time), batch = LETTERS[batch])
write.csv(cbind(cases, x), "synthetic_cases.csv", quote = FALSE, row.names = FALSE)

# 3 readers of 20 cases, with reader biases and with noise that increases from feature to feature.
ratings <- expand.grid(case = 1:20, reader = 1:3)
values <- sapply(c(0.1, 0.5, 2), function(noise)
  round(rnorm(20)[ratings$case] + c(0, 0.2, -0.4)[ratings$reader] + rnorm(60, sd = noise), 3))
write.csv(cbind(ratings, feature = values), "synthetic_ratings.csv", quote = FALSE, row.names = FALSE)
icc <- apply(values, 2, function(column) as.matrix(ICC(matrix(column, 20), lmer = FALSE)$results[1:2, c(2, 7, 8)]),
             simplify = FALSE)

# Case i is in fold i mod 5. Coefficients are stored per standard deviation, at every fifth penalty.
fit_lasso <- function(y, family, measure) {
  fold_ids <- (seq_len(case_count) - 1) %% 5 + 1
  lambda <- head(glmnet(x, y, family = family)$lambda, 30)
  fit <- cv.glmnet(x, y, family = family, type.measure = measure, foldid = fold_ids, lambda = lambda,
                   thresh = 1e-13, maxit = 1e7)
  population_sd <- apply(x, 2, sd) * sqrt(1 - 1 / case_count)
  list(lambda = lambda, loss = fit$cvm, loss_error = fit$cvsd, lambda_min = fit$lambda.min, lambda_1se = fit$lambda.1se,
       coefficients = unname(t(as.matrix(fit$glmnet.fit$beta[, seq(5, 30, 5)]) * population_sd)))
}

y <- Surv(cases$time, cases$event)
score <- x[, 1] / 20
baseline <- survfit(coxph(y ~ score, ties = "breslow", init = 1, iter.max = 0), newdata = data.frame(score = 0))

write_json(list(
  versions = sapply(c("base", "glmnet", "survival", "psych", "sva"), function(name) format(packageVersion(name)),
                    simplify = FALSE),
  lasso = list(binomial_deviance = fit_lasso(cases$outcome, "binomial", "deviance"),
               binomial_mse = fit_lasso(cases$outcome, "binomial", "mse"),
               cox_deviance = fit_lasso(y, "cox", "deviance")),
  icc = list(one_way = t(sapply(icc, function(forms) unname(forms[1, ]))),
             two_way = t(sapply(icc, function(forms) unname(forms[2, ])))),
  mrmr = rank_by_mrmr(x, cases$outcome, 20) - 1,
  combat = unname(t(ComBat(t(scale(x)), cases$batch))[seq(1, case_count, 9), ]),
  baseline = list(times = c(5, 15, 30), survival = summary(baseline, times = c(5, 15, 30))$surv)
), "expected.json", auto_unbox = TRUE, digits = I(10))

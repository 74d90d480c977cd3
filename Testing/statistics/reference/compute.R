# Writes the values that test_agreement_with_r.py expects. Requires pROC, survival, rms, e1071 and jsonlite.
# Run from this directory:
#   Rscript compute.R synthetic synthetic.json
#   Rscript compute.R DATA_DIRECTORY real.json
suppressMessages({library(pROC); library(survival); library(rms); library(e1071); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)
paths <- read_json("tables.json")[[if (arguments[1] == "synthetic") "synthetic" else "real"]]
load_table <- function(name, ...) read.csv(file.path(arguments[1], paths[[name]]), check.names = FALSE, ...)
glm_control <- glm.control(epsilon = 1e-14, maxit = 100)
compute_roc <- function(outcome, score) roc(outcome, score, levels = c(0, 1), direction = "<")
estimate_auc <- function(r) as.numeric(ci.auc(r, method = "delong"))[c(2, 1, 3)]
compute_wald_interval <- function(value, error) value + c(0, -1, 1) * qnorm(0.975) * error
compute_ratios <- function(b, v) unname(t(sapply(seq_along(b), function(i)
  c(exp(compute_wald_interval(b[i], sqrt(v[i, i]))), 2 * pnorm(-abs(b[i]) / sqrt(v[i, i]))))))
expected_values <- list(versions = c(list(R = as.character(getRversion())),
  sapply(c("pROC", "survival", "rms", "e1071"), function(p) as.character(packageVersion(p)), simplify = FALSE)))

# Discrimination. The rounded diameter has many ties.
nodules <- load_table("nodules")
y <- nodules$malignant
size <- round(nodules$diameter_mm)
by_size <- compute_roc(y, size)
paired <- roc.test(by_size, compute_roc(y, nodules$volume_mm3), method = "delong", paired = TRUE)
contrast <- nodules$contrast %in% 1
best <- coords(by_size, "best", best.method = "youden", ret = c("threshold", "tp", "fp", "fn", "tn"))
estimate_proportion <- function(k, n) c(k / n, binom.test(k, n)$conf.int)
expected_values$discrimination <- with(best, list(
  auc = estimate_auc(by_size),
  paired = c(paired$estimate[1] - paired$estimate[2], paired$conf.int, paired$p.value),
  unpaired_p = roc.test(compute_roc(y[contrast], size[contrast]), compute_roc(y[!contrast], size[!contrast]),
                        method = "delong", paired = FALSE)$p.value,
  cutoff = threshold,
  classification = list(sensitivity = estimate_proportion(tp, tp + fn), specificity = estimate_proportion(tn, tn + fp), ppv = estimate_proportion(tp, tp + fp),
                        npv = estimate_proportion(tn, tn + fn), accuracy = estimate_proportion(tp + tn, length(y)))))

# Obuchowski (Biometrics 1997), from the sums of each patient's placements.
pair_scores <- outer(size[y == 1], size[y == 0], function(a, b) (a > b) + (a == b) / 2)
patient <- factor(nodules$patient_id)
sum_by_patient <- function(v, side) tapply(v - mean(pair_scores), patient[y == side], sum, default = 0)
v10 <- sum_by_patient(rowMeans(pair_scores), 1); v01 <- sum_by_patient(colMeans(pair_scores), 0)
compute_correction <- function(p) length(unique(p)) / (length(unique(p)) - 1)
expected_values$discrimination$auc_by_patient <- compute_wald_interval(mean(pair_scores), sqrt(
  compute_correction(patient[y == 1]) * sum(v10^2) / nrow(pair_scores)^2 + compute_correction(patient[y == 0]) * sum(v01^2) / ncol(pair_scores)^2 +
  2 * compute_correction(patient) * sum(v10 * v01) / length(pair_scores)))

# Calibration of a fixed formula.
p <- plogis(0.4 * size - 3.5)
pdf(NULL)
validation <- val.prob(p, y)
decile <- droplevels(cut(p, unique(quantile(p, 0:10 / 10)), include.lowest = TRUE))
observed <- xtabs(cbind(y, 1 - y) ~ decile); expected <- xtabs(cbind(p, 1 - p) ~ decile)
statistic <- sum((observed - expected)^2 / expected)
estimate_coefficient <- function(fit, row) compute_wald_interval(coef(fit)[[row]], sqrt(vcov(fit)[row, row]))
expected_values$calibration <- list(
  brier = validation[["Brier"]],
  class_adjusted_brier = weighted.mean((y - p)^2, 1 / table(y)[as.character(y)]),
  slope = estimate_coefficient(glm(y ~ qlogis(p), binomial, control = glm_control), 2),
  intercept = estimate_coefficient(glm(y ~ 1, binomial, offset = qlogis(p), control = glm_control), 1),
  observed = as.numeric(tapply(y, decile, mean)),
  predicted = as.numeric(tapply(p, decile, mean)),
  hosmer_lemeshow = c(statistic, pchisq(statistic, nlevels(decile) - c(2, 0), lower.tail = FALSE)),
  net_benefit = sapply(c(0.1, 0.3, 0.5, 0.9), function(t) mean((p >= t) * (y - (1 - y) * t / (1 - t)))))

# Group comparisons and logistic regression.
msi <- load_table("msi", strip.white = TRUE)
first <- head(msi, 40)
expected_values$comparison <- list(
  welch = t.test(Age ~ msi, first)$p.value,
  mann_whitney = wilcox.test(TMB ~ msi, msi)$p.value,
  mann_whitney_exact = wilcox.test(RLN ~ msi, first)$p.value,
  anova = anova(lm(Age ~ factor(seq_along(Age) %% 3), first))[1, "Pr(>F)"],
  kruskal = kruskal.test(TMB ~ CT_Make, msi)$p.value,
  yates = chisq.test(table(msi$Stage, msi$msi))$p.value,
  chi_square = chisq.test(table(msi$FIGO, seq_along(msi$Age) %% 3))$p.value,
  fisher = fisher.test(table(head(msi$Stage, 20), head(msi$msi, 20)))$p.value,
  fisher_four_rows = fisher.test(table(msi$CT_Make, msi$msi))$p.value,
  fisher_three_columns = fisher.test(table(msi$CT_Make, seq_along(msi$Age) %% 3))$p.value,
  adjusted = p.adjust(sapply(10:19, function(i) wilcox.test(msi[[i]] ~ msi$msi)$p.value), "BH"))
fit <- glm(msi ~ Age + Entropy + GLN, binomial, msi, control = glm_control)
b <- coef(fit)[-1]; v <- vcov(fit)[-1, -1]
expected_values$logistic <- list(intercept = coef(fit)[[1]], ratios = compute_ratios(b, v))

# Points of a nomogram, at the ends of each scale.
limits <- list(Age = c(30, 90), Entropy = c(4, 9))
distribution <- datadist(msi[c("Age", "Entropy")]); options(datadist = "distribution")
fit <- lrm(msi ~ Age + Entropy, msi, eps = 1e-12)
scales <- nomogram(fit, Age = limits$Age, Entropy = limits$Entropy, fun = plogis, fun.at = c(0.2, 0.3, 0.4), funlabel = "risk")
expected_values$nomogram <- list(coefficients = unname(coef(fit)), age = unname(scales$Age$points),
                     entropy = unname(scales$Entropy$points), points_per_unit = attr(scales, "info")$sc)

# Survival, in whole months so that events tie with each other and with censored cases.
lung <- load_table("survival")
lung <- with(lung, data.frame(month = Survival.time %/% 30, dead = deadstatus.event, male = as.numeric(gender == "male"),
  length = round(original_shape_MajorAxisLength / 10), flatness = original_shape_Flatness, family = seq_along(age) %/% 3))
cox_control <- coxph.control(eps = 1e-11)
index <- concordance(Surv(month, dead) ~ length, lung, reverse = TRUE)
grouped <- concordance(Surv(month, dead) ~ length, lung, reverse = TRUE, cluster = family)
both <- concordance(coxph(Surv(month, dead) ~ length, lung, init = 1, iter.max = 0),
                    coxph(Surv(month, dead) ~ flatness, lung, init = 1, iter.max = 0))
difference <- -diff(coef(both))[[1]]; error <- sqrt(drop(c(1, -1) %*% vcov(both) %*% c(1, -1)))
fit <- coxph(Surv(month, dead) ~ length + flatness + male, lung, control = cox_control)
estimate_median <- function(curves) unname(summary(curves)$table[c("median", "0.95LCL", "0.95UCL")])
long <- survfit(Surv(month, dead) ~ 1, lung, subset = length > 7)
at <- summary(long, times = c(0, 6, 12, 24, 60))
expected_values$survival <- list(
  c_index = compute_wald_interval(coef(index), sqrt(vcov(index)[1])),
  c_index_by_patient = compute_wald_interval(coef(grouped), sqrt(vcov(grouped)[1])),
  paired = c(compute_wald_interval(difference, error), 2 * pnorm(-abs(difference) / error)),
  ratios = compute_ratios(coef(fit), vcov(fit)),
  curve = cbind(at$surv, at$lower, at$upper), at_risk = at$n.risk, median = estimate_median(long),
  medians_of_few = t(sapply(c(4, 6, 10, 20), function(n) estimate_median(survfit(Surv(month, dead) ~ 1, head(lung, n))))),
  follow_up = estimate_median(survfit(Surv(month, 1 - dead) ~ 1, lung)),
  log_rank = pchisq(survdiff(Surv(month, dead) ~ I(length > 7), lung)$chisq, 1, lower.tail = FALSE))

# Cell fractions by e1071's nu-SVR.
cells <- as.matrix(load_table("cell_types", sep = "\t", row.names = 1))
expression <- as.matrix(load_table("expression", row.names = 1))
genes <- intersect(rownames(cells), rownames(expression))
cells <- (cells[genes, ] - mean(cells[genes, ])) / sd(cells[genes, ])
expected_values$fractions <- unname(t(apply(scale(expression[genes, ]), 2, function(sample) {
  candidates <- sapply(c(0.25, 0.5, 0.75), function(nu) {
    model <- svm(cells, sample, type = "nu-regression", kernel = "linear", nu = nu, scale = FALSE)
    proportions(pmax(drop(coef(model)[-1]), 0))
  })
  candidates[, which.min(colSums((cells %*% candidates - sample)^2))]
})))

write_json(expected_values, arguments[2], auto_unbox = TRUE, digits = 12, pretty = TRUE, na = "null")

# Writes r.json, the expected values of ../test_agreement_with_r.py, from real data.
# Run from this directory: Rscript make.R DATA_DIRECTORY. Requires glmnet, survival, psych, sva, mRMRe and jsonlite.
suppressMessages({library(glmnet); library(survival); library(psych); library(sva); library(mRMRe); library(jsonlite)})
data <- commandArgs(TRUE)[1]

# Case i is in fold i mod 10. Coefficients are stored per standard deviation, at every fifth penalty.
fit_lasso <- function(x, y, family, measure) {
  folds <- (seq_len(nrow(x)) - 1) %% 10 + 1
  default_fit <- suppressWarnings(cv.glmnet(x, y, family = family, type.measure = measure, foldid = folds))
  grid <- head(default_fit$lambda, 45)
  precise_fit <- cv.glmnet(x, y, family = family, type.measure = measure, foldid = folds, lambda = grid,
                     thresh = 1e-13, maxit = 1e7)
  population_sd <- apply(x, 2, function(column) sqrt(mean((column - mean(column))^2)))
  steps <- seq(5, length(grid), 5)
  path <- lapply(steps, function(step) {
    beta <- precise_fit$glmnet.fit$beta[, step] * population_sd
    list(step = step - 1, columns = I(unname(which(beta != 0)) - 1), coefficients = I(unname(beta[beta != 0])))
  })
  list(lambda = grid, path = path, loss = precise_fit$cvm, loss_error = precise_fit$cvsd,
       lambda_min = default_fit$lambda.min, lambda_1se = default_fit$lambda.1se)
}

endometrial <- read.csv(file.path(data, "endometrial_msi/endometrial_msi.csv"))
endometrial_x <- as.matrix(endometrial[, which(names(endometrial) == "Mean"):ncol(endometrial)])
neck <- read.csv(file.path(data, "radmlbench/Head-Neck-Radiomics-HN1.csv.gz"))
neck_x <- as.matrix(neck[, !names(neck) %in% c("ID", "Target")])
lung <- read.csv(file.path(data, "lung1_survival/lung1_features_survival.csv.gz"))
lung_x <- as.matrix(lung[, -(1:10)])
lung_y <- Surv(lung$Survival.time, lung$deadstatus.event)

# LIDC readers' ratings of the nodules that have four, as a real table of cases by readers.
ratings <- read.csv(file.path(data, "lidc_nodules/reader_ratings.csv"))
ratings <- ratings[ratings$case_id %in% read.csv(file.path(data, "lidc_nodules/nodules.csv"))$case_id, ]
ratings <- ratings[ratings$case_id %in% names(which(table(ratings$case_id) == 4)), ]
compute_icc <- function(values) {
  results <- ICC(values, lmer = FALSE)$results
  list(one_way = unlist(results[1, c(2, 7, 8)], use.names = FALSE), two_way = unlist(results[2, c(2, 7, 8)], use.names = FALSE))
}
rating_iccs <- sapply(c("subtlety", "margin", "texture"), function(name) compute_icc(matrix(ratings[[name]], ncol = 4, byrow = TRUE)),
                simplify = FALSE)
shrout_fleiss <- matrix(c(9, 2, 5, 8, 6, 1, 3, 2, 8, 4, 6, 8, 7, 1, 2, 6, 10, 5, 6, 9, 6, 2, 4, 7), ncol = 4, byrow = TRUE)

score <- lung$original_shape_MajorAxisLength / 100
baseline <- survfit(coxph(lung_y ~ score, ties = "breslow", init = 1, iter.max = 0), newdata = data.frame(score = 0))

# No serous tumour is MSI, so that level's coefficient is infinite.
clinical <- glm(msi ~ Age + FIGO + Histology + Stage, binomial, endometrial)
clinical_cox <- coxph(Surv(Survival.time, deadstatus.event) ~ age + gender, lung[!is.na(lung$age), ], ties = "breslow")
likelihood_ratio <- list(logistic = drop1(clinical, test = "LRT")[-1, 5], cox = drop1(clinical_cox, test = "Chisq")[-1, 4])

# Without the constant features, which every recipe drops first. ComBat's batches are the four makes of scanner.
z_scores <- scale(endometrial_x[, apply(endometrial_x, 2, sd) > 0])
ranking <- mRMR.classic(data = mRMR.data(data.frame(y = as.numeric(endometrial$msi), z_scores)), target_indices = 1,
                        feature_count = 150)
harmonized <- t(ComBat(t(z_scores), endometrial$CT_Make))[, seq(1, ncol(z_scores), 10)]
combat <- lapply(split(as.data.frame(harmonized), endometrial$CT_Make),
                 function(batch) list(mean = unname(colMeans(batch)), sd = unname(sapply(batch, sd))))

write_json(list(
  versions = sapply(c("base", "glmnet", "survival", "psych", "sva", "mRMRe"),
                    function(name) format(packageVersion(name)), simplify = FALSE),
  lasso = list(
    endometrial_mse = fit_lasso(endometrial_x, endometrial$msi, "binomial", "mse"),
    endometrial_deviance = fit_lasso(endometrial_x, endometrial$msi, "binomial", "deviance"),
    neck_deviance = fit_lasso(neck_x, neck$Target, "binomial", "deviance"),
    lung_cox = fit_lasso(lung_x, lung_y, "cox", "deviance")),
  icc = c(rating_iccs, list(shrout_fleiss = compute_icc(shrout_fleiss))),
  likelihood_ratio = likelihood_ratio,
  mrmr = as.vector(solutions(ranking)[[1]]) - 2,
  combat = combat,
  baseline = list(times = c(100, 365, 1095), survival = summary(baseline, times = c(100, 365, 1095))$surv)
), "r.json", auto_unbox = TRUE, digits = I(10))

# Writes the synthetic tables, which have the column names of the real ones. Run from this directory.
set.seed(1)
write_table <- function(table, name, ...) write.csv(table, file.path("synthetic", name), quote = FALSE, ...)

# Several nodules per patient, with a shared patient effect.
patient <- sample(110, 180, replace = TRUE)
diameter <- exp(rnorm(110, 2.1, 0.35)[patient] + rnorm(180, 0, 0.25))
write_table(data.frame(
  patient_id = patient, diameter_mm = round(diameter, 2), volume_mm3 = round(diameter^3 / 2 * rlnorm(180, 0, 0.4)),
  contrast = rbinom(180, 1, 0.4), malignant = rbinom(180, 1, plogis(0.5 * diameter - 4.5))),
  "nodules.csv", row.names = FALSE)

# Normal, skewed, tied and categorical variables. Columns 10 to 19 are those of the p value adjustment.
msi <- rbinom(150, 1, 0.3)
draw_levels <- function(levels, ...) sample(levels, 150, replace = TRUE, ...)
write_table(data.frame(
  msi, Age = round(rnorm(150, 62 + 4 * msi, 9)), TMB = round(rlnorm(150, 1 + msi)),
  RLN = round(rlnorm(150, 5 + msi / 2, 1.5), 3), Entropy = round(rnorm(150, 6.5 + msi / 3, 0.7), 3),
  GLN = round(rlnorm(150, 4), 2), Stage = draw_levels(c("early", "late")), FIGO = draw_levels(c("G1", "G2", "G3")),
  CT_Make = draw_levels(c("A", "B", "C", "D"), prob = c(0.5, 0.3, 0.15, 0.05)),
  feature = round(matrix(rnorm(1500), 150) + outer(msi, 0:9 / 12), 2)), "msi.csv", row.names = FALSE)

axis_length <- rlnorm(200, 4.1, 0.45)
event_time <- rexp(200, exp(0.012 * (axis_length - 65)) / 650)
censoring_time <- runif(200, 200, 3500)
write_table(data.frame(
  Survival.time = ceiling(pmin(event_time, censoring_time)), deadstatus.event = as.numeric(event_time <= censoring_time),
  age = round(rnorm(200, 67, 9)), gender = sample(c("female", "male"), 200, replace = TRUE),
  original_shape_MajorAxisLength = round(axis_length, 1), original_shape_Flatness = round(runif(200, 0.2, 0.9), 3)),
  "survival.csv", row.names = FALSE)

cell_types <- matrix(rgamma(240, 1, 0.1), 60) + kronecker(diag(4), rep(1, 15)) * rgamma(60, 4, 0.02)
dimnames(cell_types) <- list(paste0("gene", 1:60), paste0("type", 1:4))
expression <- cell_types %*% proportions(matrix(rgamma(16, 2), 4), 2) * rlnorm(240, 0, 0.2)
write.table(round(cell_types, 1), "synthetic/cell_types.txt", sep = "\t", quote = FALSE, col.names = NA)
write_table(round(expression, 1), "expression.csv")

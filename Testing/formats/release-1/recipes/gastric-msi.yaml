format: radscore-recipe
version: 1
name: gastric-msi
description: The method of the gastric MSI study (doi:10.1186/s12885-024-12174-0); mRMR and LASSO
protocol: gastric-msi
steps:
  - {step: icc, threshold: 0.8, inclusive: false}
  - {step: scale, method: z-score}
  - {step: mrmr, keep: 200}
model: {kind: lasso, folds: 10, measure: mse}
clinical: {univariate_p: 0.05}
validation: {hold_out: 0.3, folds: 5, repeats: 5}

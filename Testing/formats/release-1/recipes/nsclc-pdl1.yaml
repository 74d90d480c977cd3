format: radscore-recipe
version: 1
name: nsclc-pdl1
description: The method of Bracci et al. (doi:10.1007/s11547-021-01399-9); LASSO, then logistic regression
protocol: nsclc-pdl1
steps:
  - {step: icc, threshold: 0.75}
  - {step: lasso, folds: 10}
model: {kind: regression, p_below: 0.1}
validation: {hold_out: 0.3333333333333333, folds: 5, repeats: 5}

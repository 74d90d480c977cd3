format: radscore-recipe
version: 1
name: survival
description: Time to an event; LASSO-Cox, with risk groups at the median
protocol: ct
mr_protocol: mr
needs_time: true
steps:
  - {step: icc, threshold: 0.75}
  - {step: scale, method: normal-scores}  # a few extreme values would otherwise decide the hazard
model: {kind: lasso, folds: 10}
clinical: {univariate_p: 0.1}
validation: {folds: 5, repeats: 2}

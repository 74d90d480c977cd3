format: radscore-recipe
version: 1
name: lung-nodule
description: LASSO on the normal scores of the features on which LIDC's readers agree
steps:
  - {step: icc, threshold: 0.75}
  - {step: scale, method: normal-scores}
model: {kind: lasso, folds: 10}
validation: {folds: 5, repeats: 10}

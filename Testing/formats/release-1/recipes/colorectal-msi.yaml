format: radscore-recipe
version: 1
name: colorectal-msi
description: The method of the colorectal MSI study; LASSO, then the best of six preprocessors and three classifiers
protocol: colorectal-msi
steps:
  - {step: icc, threshold: 0.75}
model: {kind: lasso, folds: 5}
comparison:
  preprocessors: [box-cox, yeo-johnson, max-abs, min-max, z-score, quantile]
  classifiers:  # the grids are ours
    - {kind: logistic, c: 0.1}
    - {kind: logistic, c: 1}
    - {kind: logistic, c: 10}
    - {kind: svm, c: 0.3, gamma: 1}
    - {kind: svm, c: 1, gamma: 1}
    - {kind: svm, c: 1, gamma: 0.2}
    - {kind: svm, c: 5, gamma: 0.2}
    - {kind: forest, trees: 100, depth: 3}
    - {kind: forest, trees: 100, depth: 6}
clinical: {univariate_p: 0.1, multivariable_p: 0.05}
validation: {folds: 5, inner_folds: 5}

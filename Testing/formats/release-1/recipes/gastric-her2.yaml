format: radscore-recipe
version: 1
name: gastric-her2
description: The method of the gastric HER2 study (doi:10.1186/s13244-022-01361-x); GBDT importance and an SVM
protocol: gastric-her2
steps:
  - {step: icc, threshold: 0.75, inclusive: false}
  - {step: variance, at_least: 1}  # median imputation follows, as in every recipe
  - {step: scale, method: z-score}
  - {step: correlation, below: 0.9}
  - {step: gbdt, share_of_largest: 0.1}
model: {kind: svm}
clinical: {univariate_p: 0.1, multivariable_p: 0.05}
validation: {folds: 5}  # a column of sets names the internal and external cohorts

version: 1
name: every-step
description: Every key of every step, none at its default
protocol: ct-slice
mr_protocol: mr
steps:
  - {step: icc, threshold: 0.6, inclusive: false, on_lower_limit: true, always_perturb: true}
  - {step: variance, at_least: 0.5}
  - {step: scale, method: min-max}
  - {step: correlation, below: 0.95, prefer: predictive}
  - {step: mrmr, keep: 40}
  - {step: lasso, folds: 3, measure: mse, rule: 1se, whole_path: true}
  - {step: gbdt, share_of_largest: 0.2, trees: 11, features_per_split: 7}
  - {step: extra-trees, keep: 9, trees: 12}
  - {step: forest-ranking, splits: 2, validation_share: 0.4, most: 6, trees: 13, depth: 2}
model: {kind: forest, trees: 14, depth: 4, balanced: false, extra: true}
with_volume: true
clinical: {univariate_p: 0.2, multivariable_p: 0.15}
validation: {hold_out: 0.25, folds: 3, repeats: 2, inner_folds: 4}

format: radscore-recipe
version: 1
name: brain-met-pdl1
description: The method of Meissner et al. (doi:10.1007/s11060-023-04367-7); a random forest, alone and with volume
protocol: brain-met-pdl1
steps:
  - {step: icc, threshold: 0.91, on_lower_limit: true, always_perturb: true}
  - {step: correlation, below: 0.9}
  - {step: scale, method: z-score}
  - {step: forest-ranking, splits: 5, validation_share: 0.3}
model: {kind: forest, trees: 500, depth: 3, balanced: true}  # the settings that the study's search chose
with_volume: true
clinical: {univariate_p: 0.05}
validation: {folds: 5}

format: radscore-recipe
version: 1
name: synthetic
protocol: protocol.yaml
steps:
  - {step: icc, threshold: 0.75}
  - {step: scale, method: normal-scores}
  - {step: correlation, below: 0.9}
model: {kind: blend, trees: 10}
validation: {folds: 2, inner_folds: 2}

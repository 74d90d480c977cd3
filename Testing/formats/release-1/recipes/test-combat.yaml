version: 1
steps: []
model: {kind: logistic}
validation: {folds: 2, inner_folds: 2}

version: 1
steps: [{step: scale, method: quantile}]
model: {kind: logistic, c: 2}
validation: {folds: 2, inner_folds: 2}

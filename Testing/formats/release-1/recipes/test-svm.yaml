version: 1
steps: [{step: mrmr, keep: 3}]
model: {kind: svm, c: 2, gamma: 0.5}
validation: {folds: 2, inner_folds: 2}

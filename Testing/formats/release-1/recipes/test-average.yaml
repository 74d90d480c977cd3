version: 1
steps: [{step: scale, method: z-score}]
model: {kind: blend, trees: 3}
validation: {folds: 2, inner_folds: 2}

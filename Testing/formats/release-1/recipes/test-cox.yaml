version: 1
steps: [{step: scale, method: z-score}]
model: {kind: regression}
validation: {folds: 2, inner_folds: 2}

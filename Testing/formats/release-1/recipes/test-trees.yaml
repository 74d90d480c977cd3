version: 1
steps: [{step: extra-trees, keep: 3, trees: 5}]
model: {kind: forest, trees: 3, depth: 2}
validation: {folds: 2, inner_folds: 2}

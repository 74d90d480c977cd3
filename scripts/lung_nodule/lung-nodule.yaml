format: radscore-protocol
version: 1
name: lung-nodule
description: Lung nodule on CT; whole volume at 1 mm; no filters, which would reach beyond a tight crop
modality: CT
roi: volume
grid: roi
setting:
  resampledPixelSpacing: [1, 1, 1]
  binWidth: 25

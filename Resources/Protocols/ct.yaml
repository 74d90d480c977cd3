format: radscore-protocol
version: 1
name: ct
description: General CT; tumour volume at 1 mm; original image and wavelets; 851 features
modality: CT
roi: volume
grid: roi
setting:
  resampledPixelSpacing: [1, 1, 1]
  binWidth: 25
imageType:
  Original:
  Wavelet:

format: radscore-protocol
version: 1
name: pet
description: General PET in body-weight SUV; tumour volume at 3 mm; SUVmax, SUVpeak, MTV and TLG; 114 features
modality: PET
roi: volume
grid: roi
setting:
  resampledPixelSpacing: [3, 3, 3]
  interpolator: sitkLinear  # a spline overshoots next to intense uptake
  binWidth: 0.25
imageType:
  Original:

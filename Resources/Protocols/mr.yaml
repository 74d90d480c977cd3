format: radscore-protocol
version: 1
name: mr
description: General MRI; tumour volume at 2 mm, as z-scores of the tissue around it; original image and wavelets; 851 features
modality: MR
roi: volume
preparation: {region: foreground, scale: 100}
grid: roi
setting:
  resampledPixelSpacing: [2, 2, 2]
  binWidth: 10
  voxelArrayShift: 300  # three standard deviations, so that Energy rises with brightness
imageType:
  Original:
  Wavelet:

format: radscore-protocol
version: 1
name: ct-slice
description: General CT; largest slice alone at 1 mm, so that neighbouring slices and their spacing play no part; 474 features
modality: CT
roi: largest-slice
slice_in: itself
not_for_training: ["*_TotalEnergy"]  # Energy times the voxel volume, and so the slice thickness
grid: roi
setting:
  resampledPixelSpacing: [1, 1, 0]
  binWidth: 25
imageType:
  Original:
  Wavelet:
featureClass:
  shape2D:
  firstorder:
  glcm:
  gldm:
  glrlm:
  glszm:
  ngtdm:

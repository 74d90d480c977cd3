format: radscore-protocol
version: 1
name: lung-nodule-slice
description: Lung nodule on CT; largest slice alone at 1 mm; no filters, which would reach beyond a tight crop
modality: CT
roi: largest-slice
slice_in: itself
not_for_training: ["*_TotalEnergy"]  # Energy times the voxel volume, and so the slice thickness
grid: roi
setting:
  resampledPixelSpacing: [1, 1, 0]
  binWidth: 25
featureClass:
  shape2D:
  firstorder:
  glcm:
  gldm:
  glrlm:
  glszm:
  ngtdm:

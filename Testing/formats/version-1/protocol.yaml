format: radscore-protocol
version: 1
name: synthetic
modality: CT
roi: volume
setting:
  resampledPixelSpacing: [1, 1, 1]
  binWidth: 25
imageType:
  Original:
featureClass:
  shape: [MeshVolume]
  firstorder: [Mean, Variance]
  glcm: [Contrast]

format: radscore-protocol
version: 1
name: gastric-msi
description: Gastric cancer MSI study (doi:10.1186/s12885-024-12174-0); largest slice of portal venous CT; 851 features
stated:
  - The tumour is outlined on its largest slice in 3D Slicer.
  - Voxels are resampled to 1 x 1 x 1 mm, the bin width is 25, and there are 851 features.
inferred:
  - The 851 are 14 shape features and 93 features on the original image and on eight wavelet bands.
  - Eight bands mean that the 3D scan was filtered and the one-slice ROI measured in it.
  - All else is stock PyRadiomics, which interpolates by B-spline and keeps the slice spacing of a one-slice ROI.
modality: CT
roi: largest-slice
not_for_training: ["original_shape_*"]  # 3D shape of one slice follows the slice thickness
setting:
  resampledPixelSpacing: [1, 1, 1]
  binWidth: 25
imageType:
  Original:
  Wavelet:

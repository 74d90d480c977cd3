format: radscore-protocol
version: 1
name: gastric-her2
description: Gastric cancer HER2 study (doi:10.1186/s13244-022-01361-x); largest slice of venous CT; 1,409 features
stated:
  - The scan is first resampled linearly to 1 x 1 x 1 mm, and the tumour is outlined on its largest cross-section.
  - PyRadiomics gives 1,409 features, on original, LBP, LoG and wavelet images.
inferred:
  - The 1,409 are 14 shape features and 93 features on 15 images (original, 8 wavelet bands, 3 LoG, 3 LBP).
  - Eight bands mean that the 3D scan was filtered and the one-slice ROI measured in it.
  - A contour drawn on the original scan is measured on the nearest plane of the resampled one.
  - The LoG widths and the bin width are our choice.
modality: CT
roi: largest-slice
slice_in: resampled-scan
not_for_training: ["original_shape_*"]  # 3D shape means nothing on one slice
setting:
  resampledPixelSpacing: [1, 1, 1]
  interpolator: sitkLinear
  binWidth: 25
imageType:
  Original:
  Wavelet:
  LoG: {sigma: [1.0, 2.0, 3.0]}
  LBP3D:

format: radscore-protocol
version: 1
name: brain-met-pdl1
description: Brain metastasis PD-L1 study (Meissner et al., doi:10.1007/s11060-023-04367-7); volume on contrast T1 MRI; 1,316 features
stated:
  - Brain extraction, bias field correction, then a z-score from the brain without the tumour.
  - The enhancing tumour volume is measured at 1 mm with a bin width of 0.15.
  - PyRadiomics gives 1,316 features, on original, wavelet and LoG images.
inferred:
  - The 1,316 are 14 shape features and 93 features on 14 images, with LoG at 1 to 5 mm as in the authors' code.
  - The bias correction is N4, and the interpolation PyRadiomics' B-spline.
  - Without a brain mask, a morphological one stands in for the authors' brain extraction.
modality: MR
roi: volume
preparation: {region: brain, bias_correction: true}
setting:
  resampledPixelSpacing: [1, 1, 1]
  binWidth: 0.15
imageType:
  Original:
  Wavelet:
  LoG: {sigma: [1.0, 2.0, 3.0, 4.0, 5.0]}

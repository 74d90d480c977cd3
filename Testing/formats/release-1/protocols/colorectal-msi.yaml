format: radscore-protocol
version: 1
name: colorectal-msi
description: Colorectal cancer MSI study (six preprocessors, three classifiers); largest slice of venous CT; 2,259 features
stated:
  - The tumour is outlined on its largest cross-section.
  - PyRadiomics gives 2,259 two-dimensional features, from seven feature classes and 14 filters.
inferred:
  - The 2,259 are 9 2D shape features and 90 features on 25 images (original, 8 wavelet bands, 4 LoG, 12 others).
  - Eight bands mean that the 3D scan was filtered and the one-slice ROI measured in it.
  - The 12 other filters are those of the uAI software, with SimpleITK's default parameters; the three noise filters are seeded.
  - Which three of PyRadiomics' 24 GLCM features were left out is not known; here MCC, SumAverage and SumSquares are.
  - The LoG widths, the 1 mm pixels and the bin width are our choice.
modality: CT
roi: largest-slice
setting:
  resampledPixelSpacing: [1, 1, 1]
  binWidth: 25
imageType:
  Original:
  Wavelet:
  LoG: {sigma: [0.5, 1.0, 1.5, 2.0]}
  AdditiveGaussianNoise:
  BinomialBlur:
  BoxMean:
  BoxSigma:
  CurvatureFlow:
  DiscreteGaussian:
  LaplacianSharpening:
  Mean:
  Normalize:
  RecursiveGaussian:
  ShotNoise:
  SpeckleNoise:
featureClass:
  shape2D:
  firstorder:
  glcm: [Autocorrelation, ClusterProminence, ClusterShade, ClusterTendency, Contrast, Correlation, DifferenceAverage,
         DifferenceEntropy, DifferenceVariance, Id, Idm, Idmn, Idn, Imc1, Imc2, InverseVariance, JointAverage,
         JointEnergy, JointEntropy, MaximumProbability, SumEntropy]
  gldm:
  glrlm:
  glszm:
  ngtdm:

format: radscore-protocol
version: 1
name: nsclc-pdl1
description: Lung cancer PD-L1 study (Bracci et al., doi:10.1007/s11547-021-01399-9); volume on portal CT; LIFEx's 48 features
stated:
  - The whole lesion is outlined on portal-phase CT with 1 mm slices.
  - LIFEx gives 48 features (16 first-order and shape, 7 GLCM, 11 GLRLM, 3 NGLDM, 11 GLZLM).
inferred:
  - Grey levels are LIFEx's CT default, 400 of 10 HU counted from -1000 HU, and there is no resampling.
  - Which features make up the first 16, and that the histogram features use the grey levels.
  - Sphericity and compacity come from PyRadiomics' mesh, not from old LIFEx's surface, and so have other names.
modality: CT
roi: volume
lifex_levels: {low: -1000, width: 10, count: 400}

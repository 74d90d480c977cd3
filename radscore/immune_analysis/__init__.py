"""Immune-cell deconvolution and gene expression, compared between radscore groups."""

"""The signature file format, and the computation of a result from feature values."""

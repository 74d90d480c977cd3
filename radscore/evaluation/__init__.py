"""Compute the statistics of predictions against outcomes, for `train` and `validate`. Nothing is rendered here."""

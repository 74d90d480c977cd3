"""The predictor's logic and panel."""

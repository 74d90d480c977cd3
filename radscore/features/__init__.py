"""Feature extraction: protocols, preprocessing, filters, engines and feature maps."""

"""Recipes, the models that they fit, and nested cross-validation."""

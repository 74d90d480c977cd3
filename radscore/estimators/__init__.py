"""scikit-learn estimators for recipes, their registry, and their export to signatures."""

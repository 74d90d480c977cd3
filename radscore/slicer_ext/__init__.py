"""The adapter to 3D Slicer: `mrml` needs only the scene, and `qt` needs the application."""

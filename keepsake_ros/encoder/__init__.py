"""Turns images into features, with DINOv2."""

"""Poses, cameras, and what a camera sees."""

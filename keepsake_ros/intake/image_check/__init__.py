"""Checks a camera's poses and intrinsics against the motion in its images."""

"""The node that runs a video generator against a memory node."""

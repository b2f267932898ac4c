"""What the memory holds: keyframes, and the frames that are offered to it."""

"""Follows a SLAM system, so that keyframes move when it corrects the past."""

"""Scores rollouts: videos that a user's own model generated along known poses."""

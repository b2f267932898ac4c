"""Compares policies, budgets and retrieval rules on recordings."""

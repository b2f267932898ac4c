"""Times each feature beside its baseline."""

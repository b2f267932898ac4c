"""The commands for a running node."""

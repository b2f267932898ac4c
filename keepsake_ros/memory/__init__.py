"""The memory: its updates, edits and snapshots."""

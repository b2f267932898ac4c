"""The `keepsake` and `keepsake_node` commands."""

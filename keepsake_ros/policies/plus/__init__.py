"""The default policy, `keepsake_plus`."""

"""The lifecycle node that holds a memory."""

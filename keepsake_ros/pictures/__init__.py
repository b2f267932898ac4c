"""The memory and its answers, drawn for people."""

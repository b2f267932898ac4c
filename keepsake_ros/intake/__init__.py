"""Camera messages in, chunks for the memory out. The live node and replay share all of it."""

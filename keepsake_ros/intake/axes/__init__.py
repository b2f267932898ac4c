"""Which way a camera's poses point, from its settings, from tf and from its own images."""

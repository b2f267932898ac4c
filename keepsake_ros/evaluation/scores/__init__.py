"""What is measured of a memory that has been fed a recording."""

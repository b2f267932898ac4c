"""A simulator for the generator to run against, and the scores of that loop."""

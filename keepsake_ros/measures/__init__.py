"""Measures that the simulation and the evaluation share."""

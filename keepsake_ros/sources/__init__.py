"""Recordings, as streams of the messages that the intake takes."""

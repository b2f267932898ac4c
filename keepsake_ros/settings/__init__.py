"""The one schema behind the Python API, the command line, ROS parameters and their reference."""

"""The ROS side of the demo, bench, play and simulate commands."""

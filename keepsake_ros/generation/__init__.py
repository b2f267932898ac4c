"""The generator's side of the loop, without ROS."""

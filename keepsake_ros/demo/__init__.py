"""A self-made room and camera, and a picture of what the node made of them."""

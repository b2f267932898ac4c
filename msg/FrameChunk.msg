# Frames that enter the memory together, as one update. An empty frame_id means the world frame.
std_msgs/Header header
Frame[] frames
# From ~/open_branch. Empty: the memory itself.
string branch

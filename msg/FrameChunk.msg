# Frames that enter the memory together, as one update. An empty frame_id means the world frame.
std_msgs/Header header
Frame[] frames
# From ~/open_branch. Empty: the memory itself.
string branch
# Every so many frames form a block, which is kept or evicted whole and has one id. If one frame is
# left over, the first is a block alone. Put a block's latent on its last frame. 0 or 1: no blocks.
uint32 block_size

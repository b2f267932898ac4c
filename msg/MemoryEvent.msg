# What one update changed. A gap in the versions means a missed event: read ~/keyframes.
std_msgs/Header header
string instance
uint64 version
# With images and tensors.
Keyframe[] admitted
int64[] evicted

# The retained set, without pixels, in ascending order of id.
std_msgs/Header header
# Changes whenever the memory starts anew. Ids cached under another instance are void.
string instance
# The number of updates so far.
uint64 version
uint32 budget
Keyframe[] keyframes
int64[] pinned

std_msgs/Header header
string instance
uint64 version
string request_id
Status status

# Row-major, k entries per pose, best first. Where found is false, the id is -1 and the score 0.
uint32 k
int64[] ids
float32[] scores
bool[] found
# Each keyframe that ids names, once.
Keyframe[] keyframes
# For each pose, the share of its view that its keyframes see together. Empty for a query by image.
float32[] coverage
# Those of the query's held_ids that the memory has evicted.
int64[] gone_ids

# "What have I seen from here?", for each pose of a trajectory.
# An empty frame_id means the world frame. Any other is looked up in tf at the stamp (zero: latest).
std_msgs/Header header
# Copied to the reply.
string request_id
# Camera poses with optical axes.
geometry_msgs/Pose[] poses
# Not given: those of the newest keyframe.
Intrinsics intrinsics
# Keyframes per pose.
uint32 k 1
# frustum, memcam or worldmem. Empty: the node's rule parameter.
string rule
# worldmem only: choose one set for all the poses together.
bool joint
int64[] exclude_ids
# observed or generated. Empty: either.
string origin
# From ~/open_branch. Empty: the memory itself.
string branch

# Keyframes whose images and tensors the client has. Honoured only if held_instance is the node's.
int64[] held_ids
string held_instance
# Leave out all images and tensors.
bool omit_images

# "What have I seen from here?", for each pose of a trajectory.
# An empty frame_id means the world frame. Any other is looked up in tf at the stamp (zero: latest).
std_msgs/Header header
# Copied to the reply.
string request_id
# Camera poses with optical axes, or a robot's poses: see pose_frame.
geometry_msgs/Pose[] poses
# Not given: those of the newest keyframe, or for a robot's poses, those of its camera.
Intrinsics intrinsics
# Keyframes per pose.
uint32 k 1
# frustum, memcam or worldmem. Empty: the node's rule parameter.
string rule
# Choose one set of k for all the poses together.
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

# Leave out the last n frames that the memory was given. A block counts as one.
uint32 skip_recent
# The tf frame that the poses place, such as base_link. The node applies the camera's mounting.
# "optical": they place the camera itself. Empty: the node recognises a robot's upright poses.
string pose_frame
# For a robot's poses: which camera, by its image topic or its tf frame. Empty: the first.
string camera
# In place of poses, and quicker for many: row-major 4x4 matrices, 16 numbers each.
float64[] pose_matrices
# In place of intrinsics: one for each pose.
Intrinsics[] pose_intrinsics

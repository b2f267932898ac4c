# One retained view. Its id is unique within one instance of the memory.
uint8 GENERATED=0
uint8 OBSERVED=1

int64 id
builtin_interfaces/Time stamp
uint8 origin
# The number of generations between it and an observation.
uint32 generation
# Camera to world, with optical axes.
geometry_msgs/Pose pose
Intrinsics intrinsics
# rgb8. Empty where pixels are left out, or the keyframe has none.
sensor_msgs/Image image
Tensor[] tensors
# If it is the last frame of a block, the block's other frames, oldest first.
Frame[] earlier_frames

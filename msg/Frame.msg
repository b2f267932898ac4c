# One view offered to the memory.
uint8 GENERATED=0
uint8 OBSERVED=1

# Zero: the chunk's stamp.
builtin_interfaces/Time stamp
uint8 origin
# For a generated frame: one more than the keyframes it was made from. Zero: 1.
uint32 generation
# Camera to the chunk's frame_id, with optical axes (x right, y down, z forward), in metres.
geometry_msgs/Pose pose
# Not given: the node's fov_deg applies.
Intrinsics intrinsics
# Within a chunk, every frame has an image or none has. The same goes for features.
sensor_msgs/Image image
# With features, the image is stored and not encoded.
float32[] features
Tensor[] tensors

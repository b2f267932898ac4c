"""Input past these limits is refused before anything is allocated for it."""

MAX_BUDGET = 65536
# For the policies that compare every keyframe with every other.
MAX_PAIRWISE_BUDGET = 4096
MAX_FRAMES_PER_UPDATE = 8192
MAX_TARGETS = 16384
MAX_PATH_POSES = 1 << 20
MAX_DIMENSIONS = 16
MAX_K = 1024
MAX_IMAGE_SIDE = 8192
MAX_FEATURES = 1 << 18
MAX_TENSOR_BYTES_PER_FRAME = 1 << 29
# Further than the Moon, and near enough that float64 keeps micrometres.
MAX_POSITION = 1e9
MAX_TF_LINKS = 4096

BYTES_PER_MB = 1e6

# A named array that travels with a frame, such as depth or a VAE latent.
string name
# bool, uint8, int8, int16, uint16, int32, int64, float16, bfloat16, float32 or float64
string dtype
uint32[] shape
# Row-major and little-endian.
uint8[] data

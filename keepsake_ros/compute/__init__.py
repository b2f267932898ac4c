"""Arrays, devices and kernels: how numbers are held and multiplied."""

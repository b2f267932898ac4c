# MemCam as the host, as in the Keepsake paper. keepsake_ros.hosts.memcam reads this too.
/**:
  ros__parameters:
    policy: keepsake
    budget: 32
    # The paper treats given and generated frames alike.
    observed_share: 0.0
    mce_geometry: memcam

    encoder: facebook/dinov2-base
    preprocess: crop
    precision: float32

    gate: false
    chunk: 76
    rule: memcam
    up_axis: "z"

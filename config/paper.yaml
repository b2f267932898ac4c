# The Keepsake paper's settings, with MemCam as the host.
/**:
  ros__parameters:
    policy: keepsake
    budget: 32
    pose_weight: 0.65
    substitute_threshold: 0.65
    substitute_saturation: 3.0
    rarity_weight: 0.5
    uniqueness_weight: 0.25
    pin_first: true
    protect_newest: true
    mce_geometry: memcam

    encoder: facebook/dinov2-base
    preprocess: crop
    precision: float32

    gate: false
    chunk: 76
    rule: memcam

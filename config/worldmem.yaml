# WorldMem as the host, as in the Keepsake paper. keepsake_ros.hosts.worldmem reads this too.
/**:
  ros__parameters:
    policy: keepsake
    budget: 32
    # The paper treats given and generated frames alike.
    observed_share: 0.0
    mce_geometry: worldmem

    # The features are pooled latents, which come with the frames.
    encoder: none

    gate: false
    chunk: 1
    rule: worldmem
    up_axis: "y"

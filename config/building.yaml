# A whole building: tens of thousands of small, compressed keyframes within a fixed amount of memory.
# Add a snapshot_folder and a map_id to keep it between runs.
/**:
  ros__parameters:
    budget: 65536
    budget_mb: 4000.0
    branch_share: 0.05
    compression: jpeg
    max_stored_side: 320

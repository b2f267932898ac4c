"""The splices of docs/hosts.md, run on tensors of the hosts' shapes."""

from types import SimpleNamespace

import numpy as np
import torch
from support import ROOT, camera

from keepsake_ros import Conventions, Memory


def splice(host):
    """Its steps, and the variables that they share."""
    section = (ROOT / "docs/hosts.md").read_text().split(f"\n## {host}\n")[1]
    steps = section.split("```py\n")[1].split("```")[0].split("\n\n")
    return steps, {"Memory": Memory, "Conventions": Conventions, "torch": torch}


def turning(frames, per_turn):
    return torch.tensor(np.array([camera(yaw=360 * frame / per_turn) for frame in range(frames)]))


def test_hy_worldplay_gets_the_first_block_the_recent_ones_and_the_last_lap():
    (start, chunk), host = splice("HY-WorldPlay")
    host["viewmats"] = turning(64, 40).inverse()[None]
    host["Ks"] = torch.tensor([[0.5, 0, 0.5], [0, 0.9, 0.5], [0, 0, 1]]).expand(1, 64, 3, 3)
    exec(start, host)
    for host["current_frame_idx"] in range(4, 56, 4):
        exec(chunk, host)
    chosen = host["selected_frame_indices"]
    assert chosen[:4] + chosen[8:] == [0, 1, 2, 3, *range(40, 52)]
    assert chosen[4:8] in ([8, 9, 10, 11], [12, 13, 14, 15])


def test_matrix_game_gets_five_frames_of_the_last_lap():
    (start, clip), host = splice("Matrix-Game 3")
    host["extrinsics_all"] = torch.diag(torch.tensor([1.0, 1, -1, 1])).double() @ turning(217, 120)
    exec(start, host)
    for first in (41, 81, 121):
        host |= {"current_start_frame_idx": first, "current_end_frame_idx": first + 56}
        exec(clip, host)
    *picks, fifth = host["selected_index"]
    assert fifth == 4
    assert len(set(picks)) == 4
    assert all(frame <= 64 or frame >= 116 for frame in picks)


def test_lyra_gets_frame_numbers_with_the_best_last():
    (start, add, retrieve), host = splice("Lyra 2")
    views = turning(97, 80).inverse()[None].float()
    host["K_t"] = torch.tensor([[[40.0, 0, 32], [0, 40, 24], [0, 0, 1]]])
    host["depth_t"] = torch.full((1, 1, 48, 64), 3.0)
    exec(start, host)
    for frame in range(0, 80, 8):
        host |= {"w2c_t": views[:, frame], "f_abs": frame}
        exec(add, host)
    host |= {"camera_w2c": views, "video_indices": torch.arange(97), "num_spatial_hist": 2}
    host |= {"self": SimpleNamespace(framepack_num_new_video_frames=3)}
    host["spatial_cache_skip_last_n"] = 2
    exec(retrieve, host)
    assert [frame for _, frame in host["retrieved"]] == [8, 16]

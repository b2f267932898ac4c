"""Encodes flat colours as video packets."""

from fractions import Fraction

import av
import numpy as np


def colour(index):
    return (200, 30 + 16 * index, 60)


def packets(encoder="libx264", count=12, reorders=False):
    """(frame index, bytes) in the order of sending. Every fourth frame is a key frame."""
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt = 64, 48, "yuv420p"
    context.time_base = Fraction(1, 8)
    settings = f"keyint=4:scenecut=0:b-adapt=0:bframes={2 * reorders}:qp=10:open-gop=0"
    context.options = {f"{encoder[3:]}-params": f"{settings}:repeat-headers=1:log-level=0"}
    encoded = []
    for index in range(count):
        frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), colour(index), np.uint8), "rgb24")
        frame.pts = index
        encoded += context.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in encoded + context.encode(None)]

"""Structured arrays as PointCloud2 messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import PointCloud2, PointField

from keepsake_ros.ros.convert import byte_array

_DATATYPES = {"<f4": PointField.FLOAT32, "<u4": PointField.UINT32}


def cloud_message(header: Any, points: NDArray[np.void]) -> Any:
    """From (N,) finite points, whose fields are little-endian float32 or uint32."""
    assert points.dtype.fields is not None
    fields = [
        PointField(name=name, offset=layout[1], datatype=_DATATYPES[layout[0].str], count=1)
        for name, layout in points.dtype.fields.items()
    ]
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=fields,
        point_step=points.itemsize,
        row_step=points.nbytes,
        data=byte_array(points),
        is_dense=True,
    )

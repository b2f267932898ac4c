"""Draws boxes with MuJoCo, without a screen."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from ctypes.util import find_library
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transforms3d.quaternions import mat2quat

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.generation.textures import texture
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.simulation.building import ROOM, Box

_NEAR, _FAR = 0.05, 100.0
# A texture's side in pixels, and the shapes on it.
_SLAB_TEXTURE, _FURNITURE_TEXTURE = (384, 45), (128, 8)
# Light that does not depend on the viewpoint, so that a surface looks the same from anywhere.
_WORLD = f"""
<mujoco>
  <statistic extent="1"/>
  <visual>
    <headlight ambient=".75 .75 .75" diffuse="0 0 0" specular="0 0 0"/>
    <quality offsamples="0" shadowsize="0" numquads="1"/>
    <map znear="{_NEAR}" zfar="{_FAR}"/>
  </visual>
  <worldbody>
    <light directional="true" dir=".6 .3 -.7" diffuse=".35 .35 .35" specular="0 0 0"/>
  </worldbody>
</mujoco>
"""


class SimulatorError(KeepsakeError):
    """MuJoCo or OpenGL is missing."""


class Renderer:
    """Use it on one thread, and close it."""

    def __init__(
        self, boxes: Sequence[Box], camera: Intrinsics, random: np.random.Generator
    ) -> None:
        self._size = camera.height, camera.width
        try:
            self._mujoco = mujoco = _import_mujoco()
            self._gl = mujoco.GLContext(camera.width, camera.height)
        except Exception as error:
            raise SimulatorError(
                f"the simulator cannot start ({error!r}). It needs keepsake_ros[sim] and OpenGL, "
                "which ./run installs. On Debian or Ubuntu: apt install libegl1 libgl1-mesa-dri"
            ) from error
        self._gl.make_current()
        model = _model(mujoco, boxes, random)
        model.vis.global_.offheight, model.vis.global_.offwidth = self._size
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        self._scene = mujoco.MjvScene(model, len(boxes))
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), everything, self._scene
        )
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        for eye in self._scene.camera:
            eye.frustum_top = _NEAR * camera.height / 2 / camera.fy
            eye.frustum_bottom = -eye.frustum_top

    def render(self, pose: Floats) -> tuple[Pixels, NDArray[np.float32]]:
        """RGB, and the distance along the optical axis."""
        self._gl.make_current()
        for eye in self._scene.camera:
            eye.pos, eye.forward, eye.up = pose[:3, 3], pose[:3, 2], -pose[:3, 1]
        height, width = self._size
        view = self._mujoco.MjrRect(0, 0, width, height)
        image = np.empty((height, width, 3), np.uint8)
        nearness = np.empty((height, width), np.float32)
        self._mujoco.mjr_render(view, self._scene, self._context)
        self._mujoco.mjr_readPixels(image, nearness, view, self._context)
        # OpenGL's rows run upwards, and its nearness from 0 at the far plane to 1 at the near one.
        depth = _NEAR * _FAR / (_NEAR + nearness[::-1] * (_FAR - _NEAR))
        return image[::-1].copy(), np.asarray(depth, np.float32)

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def _import_mujoco() -> Any:
    # MuJoCo reads this once, as it is imported. Its own default needs a screen.
    if sys.platform == "linux" and "MUJOCO_GL" not in os.environ:
        os.environ["MUJOCO_GL"] = "egl" if find_library("EGL") else "osmesa"
    # Triton, which a CUDA torch loads late, crashes if Mesa has brought its own LLVM first.
    with suppress(ImportError):
        import_module("triton")
    import mujoco

    return mujoco


def _model(mujoco: Any, boxes: Sequence[Box], random: np.random.Generator) -> Any:
    spec = mujoco.MjSpec.from_string(_WORLD)
    for picture, is_slab in {box.picture: box.is_slab for box in boxes}.items():
        side, shapes = _SLAB_TEXTURE if is_slab else _FURNITURE_TEXTURE
        kind = mujoco.mjtTexture.mjTEXTURE_2D if is_slab else mujoco.mjtTexture.mjTEXTURE_CUBE
        image = spec.add_texture(name=str(picture), type=kind, width=side, height=side, nchannel=3)
        image.data = texture(random, side, shapes).tobytes()
        material = spec.add_material(name=str(picture), texuniform=is_slab)
        material.texrepeat = (2 / ROOM, 2 / ROOM)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = str(picture)
    for box in boxes:
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=box.centre,
            quat=mat2quat(box.axes),
            size=box.half_size,
            material=str(box.picture),
        )
    return spec.compile()

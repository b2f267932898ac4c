"""Sweeps recordings side by side on a Ray cluster, one task for each."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.evaluation.plan import Plan
from keepsake_ros.evaluation.sweep import sweep
from keepsake_ros.settings.own_code import is_import_path


def sweep_on_ray(address: str, jobs: list[tuple[Path, bool]], plan: Plan) -> list[dict[str, Any]]:
    """A job is a recording, and whether the report will draw it."""
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: install keepsake_ros with its [ray] extra") from None
    try:
        ray.init(address=address, log_to_driver=False, logging_level="error")
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address!r}: {error}") from None
    try:
        gpus = int(plan.settings.device.startswith("cuda"))
        cores = plan.settings.threads or 1
        # Ray would wait for ever for a node that fits.
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(node.get("CPU", 0) >= cores and node.get("GPU", 0) >= gpus for node in nodes):
            raise InputError(f"no node of the cluster has {cores} CPU(s) and {gpus} GPU(s)")
        plan = replace(plan, settings=plan.settings.replace(threads=cores))
        folders = _own_code_folders(plan)
        task = ray.remote(num_cpus=cores, num_gpus=gpus)(_sweep)
        return list(ray.get([task.remote(path, plan, drawn, folders) for path, drawn in jobs]))
    except ray.exceptions.RayTaskError as error:
        raise KeepsakeError(f"a worker failed: {error.cause}") from None
    except ray.exceptions.RayError as error:
        raise KeepsakeError(f"the cluster failed: {error}") from None
    finally:
        ray.shutdown()


def _own_code_folders(plan: Plan) -> list[str]:
    """Where this process imported a user's policies and rules from. Workers look there too."""
    folders = []
    for name in filter(is_import_path, [*plan.policies, *plan.rules]):
        module_name, _, _ = name.partition(":")
        file = Path(sys.modules[module_name].__file__ or "").absolute()
        levels = module_name.count(".") + (file.name == "__init__.py")
        folders.append(str(file.parents[levels]))
    return folders


def _sweep(path: Path, plan: Plan, detailed: bool, folders: list[str]) -> dict[str, Any]:
    sys.path += [folder for folder in folders if folder not in sys.path]
    return sweep(path, plan, detailed=detailed)

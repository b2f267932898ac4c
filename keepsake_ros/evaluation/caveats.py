"""What a reader must know before trusting results. The terminal and the report both show them."""

from typing import Any

from keepsake_ros.evaluation.plan import Plan

POSES_ALONE = "poses alone"
_FEW_RUNS = 5
_FEW_REVISITS = 20


def caveats_of(plan: Plan, result: dict[str, Any]) -> list[str]:
    caveats = []
    if result["encoder"] == result["judge"]:
        caveats.append(
            f"the policies and the judge both see {result['judge']}, "
            "which flatters those that use it"
        )
    elif result["judge"] == POSES_ALONE:
        caveats.append("the judge sees poses alone, which flatters the policies that use them")
    caveats += _of_intervals(len(result["recordings"]), "recordings")
    for recording in result["recordings"]:
        caveats += [f"{recording['name']}: {caveat}" for caveat in _of_recording(plan, recording)]
    return caveats + _unlike_the_node(plan, result["runs"])


def rollout_caveats(rollouts: list[dict[str, Any]], has_lpips: bool) -> list[str]:
    caveats = []
    for rollout in rollouts:
        own = list(rollout["notes"])
        if rollout["reason"]:
            own.append(f"no score, since {rollout['reason']}")
        elif not rollout["revisits"]:
            own.append("its camera never comes back to where it stood, so it has no revisit score")
        caveats += [f"{rollout['name']}: {caveat}" for caveat in own]
    scored = sum(not rollout["reason"] for rollout in rollouts)
    if 0 < scored < len(rollouts):
        caveats.append(
            f"the means are of only the {scored} of {len(rollouts)} videos that got a score, "
            "which flatters the model"
        )
    if not has_lpips:
        caveats.append("LPIPS was not measured: pass --lpips")
    return caveats + _of_intervals(scored, "videos")


def _of_intervals(count: int, units: str) -> list[str]:
    return [f"intervals over only {count} {units} say little"] if 1 < count < _FEW_RUNS else []


def _of_recording(plan: Plan, recording: dict[str, Any]) -> list[str]:
    caveats = []
    revisits, with_depth = recording["revisits"], recording["frames_with_depth"]
    if not revisits:
        caveats.append(
            f"the camera never comes back to a place after {plan.revisit_gap:g} s or more, "
            "so retrieval was not measured"
        )
    elif revisits < _FEW_REVISITS:
        caveats.append(f"the retrieval measures rest on only {revisits} revisits")
    if not with_depth:
        caveats.append("it has no depth, so holes were not measured")
    elif with_depth < recording["frames_judged"]:
        caveats.append(f"only {with_depth} of its {recording['frames_judged']} frames have depth")
    return caveats


def _unlike_the_node(plan: Plan, runs: list[dict[str, Any]]) -> list[str]:
    settings = plan.settings
    caveats = []
    if settings.path_frame:
        caveats.append("corrected paths are not applied here: poses are as they first arrived")
    if settings.on_clock_jump == "reset":
        caveats.append("the memory is not reset here when the clock jumps back")
    most_mb = max(run["stored_bytes"] for run in runs) / 1e6
    if most_mb > settings.budget_mb:
        caveats.append(
            f"budget_mb is not applied here: a run holds {most_mb:.3g} MB, "
            f"where {settings.budget_mb:g} are allowed"
        )
    return caveats

"""A sweep's advice in words."""

from typing import Any

# The gate skips frames for these reasons. Any other reason is a fault.
_SKIPPED = ("redundant", "rate_limited")


def advice_text(result: dict[str, Any]) -> str:
    recordings, advice = result["recordings"], result["advice"]
    offered = max(recording["frames_offered"] for recording in recordings)
    too_few = f"At most {offered} frames passed the gate: record for longer, or relax the gate."
    if not advice and min(result["budgets"]) < offered:
        return "No bounded policy was compared."
    if not advice:
        return f"No budget tried ever filled, so the policies cannot be compared. {too_few}"

    sentences = [f"Use {advice['policy']} with a budget of {advice['budget']}."]
    if advice["by"] == "holes":
        sentences.append(
            f"It leaves {advice['holes']:.1%} of the pixels as holes, "
            f"against {advice['least_holes']:.1%} for keeping every offered frame."
        )
        goal = "sees nine tenths of what those frames see"
    else:
        sentences.append(
            f"Its revisit error is {advice['revisit_error']:.3f}, "
            f"against {advice['one_view_error']:.3f} for the best single view."
        )
        goal = "removes three quarters of that"
    if advice["enough"]:
        sentences.append(f"It is the smallest budget tried that {goal}.")
    elif advice["larger_budgets_never_fill"]:
        sentences.append(f"The larger budgets never filled. {too_few}")
    else:
        sentences.append(f"No budget tried {goal}, so try larger ones too.")
    if others := advice["not_clearly_worse"]:
        sentences.append(f"Not clearly worse: {', '.join(others)}.")
    if faulty := sum(map(_faulty_frames, recordings)):
        read = sum(recording["frames_read"] for recording in recordings)
        sentences.append(f"{faulty} of {read} frames could not be used: see the notes.")
    return " ".join(sentences)


def _faulty_frames(recording: dict[str, Any]) -> int:
    return sum(count for reason, count in recording["dropped"].items() if reason not in _SKIPPED)

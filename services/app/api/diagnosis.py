"""The hint that follows a detection result with few events. It states only what the run saw."""

from hubbub.services.app.explanation.probability import format_probability
from hubbub.services.app.runtime.offline import DetectionResult
from hubbub.services.collector.files.summary import format_count


def diagnose_result(result: DetectionResult) -> str:
    """Return why `result` has few events and which options to change, or "" if it has enough."""
    area, event_count = result.area, len(result.events_by_id)
    follows_paper = area.detection_method.follows_paper
    if not result.has_few_events:
        return ""
    if not result.has_posts_in_cells:
        return (
            "No post fell in a cell. Check --bbox and --polygons, and that the posts have exact"
            " locations."
        )
    if not result.scanned_seconds:
        if follows_paper:
            return (
                f"The history is too short: --method {area.method} needs 3 whole days first. "
                "--method default starts on the first day."
            )
        return (
            "The history is too short: only large crowds are found on the first day. "
            "Add earlier posts, or use --retrospective."
        )
    if rejected := result.rejected_probabilities:
        return (
            f"The classifier rejected {format_count(len(rejected), 'candidate')}, with"
            f" probabilities up to {format_probability(max(rejected))}. Before you lower"
            " --min-probability or --min-users, see --rejected-out and --thresholds-out."
        )
    if result.max_users < area.effective_min_users:
        window = f"{area.scanned_windows[-1]} minutes" if result.has_forecast else "one clock hour"
        cause = (
            f"The posts are too few: no cell had {area.effective_min_users} users in "
            f"{window} (the most was {result.max_users})."
        )
        suggestion = "a lower --min-users"
    else:
        cause = f"No {'other ' * bool(event_count)}surge was unusual enough to be scored."
        suggestion = "a lower --min-probability, or `hubbub explain` on an event that is missing"
    if follows_paper:
        suggestion = (
            "a longer --window and a lower --min-users (such as 60 and 4), or --method default"
        )
    return f"{cause} Try {suggestion}."

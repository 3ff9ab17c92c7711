"""Builds explanations. Files and a running service differ only in the store that it reads."""

from datetime import datetime
from functools import cached_property

import numpy as np
from sqlalchemy import Connection, func, select

from hubbub.cells import OUTSIDE
from hubbub.config.area import Area
from hubbub.events.posts import count_users
from hubbub.events.states import is_listed
from hubbub.services.app.explanation import counting, replay
from hubbub.services.app.explanation.probability import format_probability
from hubbub.services.app.explanation.scope import Scope
from hubbub.services.app.explanation.settings import SettingSearch
from hubbub.services.collector.files.summary import format_count
from hubbub.services.query.queries import strip_large_fields
from hubbub.store import activity
from hubbub.store.posts import posts
from hubbub.times import HOUR
from hubbub.v1 import explanations_pb2 as api
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.events_pb2 import EVENT_STATE_MERGED, EVENT_STATE_RETRACTED, Event

REPLAY_MARGIN_SECONDS = 4 * HOUR  # on each side: a crowd opens earlier and is retracted later
PENDING_SECONDS = 2 * HOUR  # after its last post, within which a candidate may still be open
MAX_LISTED_EVENTS = 20
BINNER_REMEDIES = {
    "outside": "To count them, extend bbox or polygons.",
    "imprecise": "To count them, raise cell_size to their precision.",
    "centroid": "No setting counts them, because they may come from anywhere in the town.",
    "late": "To count such posts, raise the source's lateness.",
}
STATE_NOTES = {
    "outage": "The area's sources were in outage for some or all of this interval.",
    "partial_outage": "Some of the area's sources or cells were in outage.",
    "warming_up": "There was no forecast yet, so only a large crowd could be found.",
}
RETRACTION_NOTE = (
    "A threshold just low enough reports it and then retracts it, because its score fell later."
)

Outcome = tuple[api.DecidingStage, str]


class Explainer:
    """Explains one `scope`. Posts before `report_start_time` are only history."""

    def __init__(
        self, db: Connection, area: Area, scope: Scope, report_start_time: int = 0
    ) -> None:
        self.db, self.area, self.scope = db, area, scope
        self.report_start_time = report_start_time
        self.counter = counting.PostCounter(db, area)
        self.counts = self.counter.count_posts(scope, report_start_time)
        self.keys = {post.key for post in self.counts.counted}
        self.state = replay.create_state(db, area, scope.start - REPLAY_MARGIN_SECONDS)
        self.threshold = replay.get_threshold(db, area, self.state)
        latest = activity.get_latest_hour(db, area.name)
        self.complete_time = latest.end_time if latest else 0
        stored = [e for e in scope.read_events(db, self.keys) if e.state != EVENT_STATE_MERGED]
        self.events = sorted(stored, key=lambda event: not is_listed(event))
        self.event = self.events[0] if self.events else None

    def build_explanation(self) -> api.GetExplanationResponse:
        scope, event = self.scope, self.event
        stage, summary = self._decide_stage()
        explanation = api.GetExplanationResponse(
            area=scope.area,
            point={"lat": scope.point[0], "lon": scope.point[1]},
            radius_metres=scope.radius_metres,
            start_time={"seconds": scope.start},
            end_time={"seconds": scope.end},
            stage=stage,
            summary=summary,
            post_count=len(self.counts.all_posts),
            users=self.counts.users,
            expected_users=self._expected_users,
            probability=event.probability if event else None,
            threshold=self.threshold,
            events=self.events[:MAX_LISTED_EVENTS],
        )
        for listed in explanation.events:
            strip_large_fields(listed)
        for reason, count in self.counts.count_by_reason().most_common():
            description = counting.REASON_DESCRIPTIONS[reason]
            explanation.set_aside.add(reason=reason, description=description, post_count=count)
        if event:
            explanation.details.extend(f"For: {text}" for text in event.evidence.reasons)
            explanation.details.extend(f"Against: {t}" for t in event.evidence.reasons_against)
        if stage != api.DECIDING_STAGE_REPORTED:
            states = counting.get_hour_states(self.db, scope)
            explanation.details.extend(STATE_NOTES[s] for s in sorted(states & STATE_NOTES.keys()))
            if self.keys and stage != api.DECIDING_STAGE_BINNER:
                search = SettingSearch(self.area, self.threshold, self._replay_classifier)
                if change := search.find_change(self.counts.users, event):
                    explanation.setting.CopyFrom(change)
                if search.has_retraction:
                    explanation.details.append(RETRACTION_NOTE)
        return explanation

    def _decide_stage(self) -> Outcome:
        if self.event:
            return self._describe_event(self.event)
        if not self.counts.all_posts:
            return self._describe_absence()
        users, min_users = self.counts.users, self.area.effective_min_users
        lost_users = {
            reason: count_users(self.counts.set_aside.get(reason, ()))
            for reason in counting.BINNER_REASONS
        }
        reason = max(lost_users, key=lost_users.__getitem__)
        if lost_users[reason] > users:
            return api.DECIDING_STAGE_BINNER, (
                f"Not reported: the posts of {format_count(lost_users[reason], 'user')} were"
                f" {counting.REASON_DESCRIPTIONS[reason]}. {BINNER_REMEDIES[reason]}"
            )
        if not users and (automated := self.counts.set_aside.get("automated")):
            return api.DECIDING_STAGE_CLASSIFIER, (
                f"Not reported: {format_count(len(automated), 'post')} came from automated"
                " accounts, and no other post counts."
            )
        seen = f"{format_count(users, 'user')} posted"
        if users < min_users and self.scope.end <= self.complete_time:
            return api.DECIDING_STAGE_SCAN, (
                f"Not reported: {seen}, and a candidate needs {min_users}."
            )
        if self._expected_users is not None:
            seen += f", where {self._expected_users:.1f} are expected"
        last_time = max(post.time for post in self.counts.all_posts)
        if last_time + PENDING_SECONDS > self.complete_time:
            return api.DECIDING_STAGE_PENDING, (
                f"Not reported by {self._format_time(self.complete_time)}, where the data ends:"
                f" {seen}. A candidate may still be open."
            )
        return api.DECIDING_STAGE_SCAN, (
            f"Not reported: {seen}. The scan found no surge unusual enough to be scored."
        )

    def _describe_event(self, event: Event) -> Outcome:
        time, users = (
            self._format_time(event.detect_time.seconds),
            format_count(event.users, "user"),
        )
        if is_listed(event):
            return api.DECIDING_STAGE_REPORTED, f"Reported at {time}, as an event of {users}."
        if event.state == EVENT_STATE_RETRACTED:
            return api.DECIDING_STAGE_TRACKING, (
                f"Reported at {time}, and retracted: it was left with {users} and a probability"
                f" of {format_probability(event.probability)}."
            )
        probability = format_probability(event.probability)
        if event.probability < self.threshold:
            cause = f"under the threshold of {self.threshold:g}"
        elif event.users < self.area.effective_min_users:
            cause = f"but an event needs {self.area.effective_min_users} users"
        else:
            cause = "but it lay at the edge of a reported event"
        return api.DECIDING_STAGE_CLASSIFIER, (
            f"Not reported: a candidate of {users} reached a probability of {probability}, {cause}."
        )

    def _describe_absence(self) -> Outcome:
        stage, end = api.DECIDING_STAGE_COLLECTOR, self._format_time(self.complete_time)
        if self._is_outside_area:
            return stage, "Not reported: the point is outside the area's bbox or polygons."
        if self._first_post_time is None:
            return stage, "Not reported: the area has no stored posts."
        if self.scope.start >= self.complete_time:
            return stage, f"Not reported: the data ends earlier, at {end}."
        if self.scope.end <= self._first_post_time:
            start = self._format_time(self._first_post_time)
            return stage, f"Nothing is known of this interval: the stored posts start at {start}."
        if counting.get_hour_states(self.db, self.scope) <= {"outage"}:
            return stage, "Not reported: no posts were collected in the area in this interval."
        return stage, "Not reported: no post was located in this circle and interval."

    def _replay_classifier(self, area: Area) -> list[Event]:
        end = min(self.scope.end + REPLAY_MARGIN_SECONDS, self.complete_time)
        message = Candidates(area=area.name, end_time=end - end % area.tick_seconds)
        events = replay.replay_classifier(
            self.db, area, [message], self.report_start_time, self.state
        )
        return self.scope.select_events(events, self.keys)

    @property
    def _is_outside_area(self) -> bool:
        return bool(self.counter.cells.locate_points(*np.array([self.scope.point]).T) == OUTSIDE)

    @cached_property
    def _first_post_time(self) -> int | None:
        """The time of the first post that is neither expired nor history."""
        query = select(posts.c.hour).filter_by(area=self.area.name).order_by(posts.c.hour)
        if (hour := self.db.scalar(query.limit(1))) is None:
            return None
        first = select(func.min(posts.c.time)).filter_by(area=self.area.name, hour=hour)
        return max(self.db.scalar(first) or 0, self.report_start_time)

    @cached_property
    def _expected_users(self) -> float | None:
        if self._first_post_time is None or self._is_outside_area:
            return None
        return self.counter.estimate_users(self.scope, self._first_post_time)

    def _format_time(self, time: int) -> str:
        local = datetime.fromtimestamp(time, self.area.zone_info)
        return f"{local:%H:%M} on {local.day} {local:%b %Y}"

"""The detector's invariants: determinism, no look-ahead, bounded state and deletion."""

import numpy as np
import pytest
from sqlalchemy import event as sqlalchemy_event

from hubbub.events.states import find_transition
from hubbub.services.classifier.wide.baseline import MAX_TERMS
from hubbub.services.classifier.wide.detector import TEXT_PROBE_HOURS
from hubbub.times import DAY, HOUR, MINUTE
from hubbub.v1.candidates_pb2 import Candidates
from hubbub.v1.events_pb2 import EVENT_STATE_RETRACTED, EVENT_STATE_UNSPECIFIED
from tests.services.classifier.wide.streams import END, NOON, START, TICK, Driver, Stream


@pytest.fixture(params=range(2))
def stream(request):
    stream = Stream(request.param)
    stream.add_burst(["blackout", "#blackoutnow"], start=NOON - 20 * MINUTE)
    stream.add_burst(["flooding"], centre=(-6000, 6000), start=NOON + HOUR)
    return stream


def test_revisions_do_not_depend_on_message_boundaries_or_restarts(db, stream):
    replay = Driver(db, stream)
    assert len(replay.run_until()) == 2
    for step, restarts in ((TICK, False), (7 * TICK, True)):
        live = Driver(db, stream)
        live.run_until(step=step, restarts=restarts)
        assert live.revisions == replay.revisions
        assert live.detector.save_state() == replay.detector.save_state()


def test_a_sparse_stream_costs_one_query_per_message_and_gives_the_live_result(db):
    stream = Stream(hourly_count=1)
    stream.add_burst(["blackout"])
    live = Driver(db, stream)
    assert len(live.run_until(END + 3 * DAY, step=7 * TICK, restarts=True)) == 1
    replay, statements = Driver(db, stream), []
    replay.run_until(START + HOUR)
    replay.run_until(END + DAY, step=DAY)
    sqlalchemy_event.listen(db, "before_cursor_execute", lambda *args: statements.append(args))
    replay.run_until(END + 3 * DAY, step=DAY)
    assert len(statements) == 2
    assert replay.revisions == live.revisions
    assert replay.detector.save_state() == live.detector.save_state()


def test_the_baseline_is_current_at_a_tick_between_posts(db):
    stream, tick = Stream(), END + 2 * HOUR + TICK
    live = Driver(db, stream)
    live.run_until(tick, step=TICK)
    replay = Driver(db, stream)
    replay.run_until(END - HOUR)
    replay.detector.start_message(Candidates(end_time=END + DAY), db, [])
    assert not list(replay.detector.process_ticks_until(tick))
    assert replay.detector.save_state() == live.detector.save_state()


def test_no_revision_uses_a_later_post(db, stream):
    full, cutoff = Driver(db, stream), NOON + 20 * MINUTE
    full.run_until()
    stream.rows[:] = [row for row in stream.rows if row["time"] < cutoff]
    truncated = Driver(db, stream)
    assert truncated.run_until(cutoff)
    assert truncated.revisions == [r for r in full.revisions if r.update_time.seconds <= cutoff]


def test_revisions_are_consecutive_and_follow_the_transition_table(db, stream):
    driver = Driver(db, stream)
    for event in driver.run_until():
        revisions = [revision for revision in driver.revisions if revision.id == event.id]
        assert [revision.revision for revision in revisions] == [*range(1, event.revision + 1)]
        states = [EVENT_STATE_UNSPECIFIED, *(revision.state for revision in revisions)]
        assert all(map(find_transition, states, states[1:]))


def test_deleted_posts_leave_the_event_and_the_state(db):
    stream = Stream()
    kept_ids = stream.add_burst(["blackout"])
    deleted_ids = stream.add_burst(["blackout blackoutmarker"], size=20)
    driver = Driver(db, stream)
    driver.run_until(NOON + HOUR)
    assert b"blackoutmarker" in driver.detector.save_state()

    driver.delete_posts(deleted_ids)
    assert b"blackoutmarker" not in driver.detector.save_state()
    [event] = driver.run_until()
    assert kept_ids.issuperset(event.post_ids)
    assert event.users >= 55

    driver.delete_posts(kept_ids)
    assert driver.revisions[-1].state == EVENT_STATE_RETRACTED
    assert b"blackout" not in driver.detector.save_state()


def test_posts_deleted_before_detection_do_not_count(db):
    stream = Stream()
    ids = stream.add_posts(["blackout"], stream.sample_times(5), stream.sample_city(5) / 4)
    stream.add_posts(["blackout"], np.full(5, NOON + HOUR), stream.sample_city(5) / 4)
    assert Driver(db, stream).run_until()
    driver = Driver(db, stream)
    driver.run_until(NOON + HOUR)
    driver.delete_posts(ids)
    assert not driver.run_until()


def test_state_is_bounded_for_any_vocabulary(db):
    stream = Stream(words=[f"word{index}" for index in range(10**5)], hourly_count=300)
    driver = Driver(db, stream)
    driver.run_until()
    assert driver.detector.scanner.baseline.evicted_count > 0
    assert len(driver.detector.save_state()) < 12 * MAX_TERMS + 1000
    assert len(driver.detector.scanner.window.posts) < 5 * stream.hourly_count


def test_a_stream_with_no_text_is_only_probed_until_text_appears(db):
    stream = Stream()
    for row in stream.rows:
        row["time"] += 2 * DAY
    stream.add_burst(["blackout"], start=NOON + 2 * DAY)
    driver, statements = Driver(db, stream), []
    driver.run_until(START + DAY)
    sqlalchemy_event.listen(db, "before_cursor_execute", lambda *args: statements.append(args))
    driver.run_until(START + 2 * DAY)
    assert len(statements) == 24 // TEXT_PROBE_HOURS
    assert len(driver.run_until(END + 2 * DAY)) == 1

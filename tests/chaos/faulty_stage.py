"""Hubbub with a deliberate bug: the stages that read posts fail on those of two sources."""

import signal

from hubbub.services.app.cli.main import main
from hubbub.services.app.runtime.pipeline import StageSpec

POISON_SOURCE = "poison"  # the stage raises
FATAL_SOURCE = "fatal"  # the process dies, as if out of memory

create_original_stage = StageSpec.create_stage


def create_faulty_stage(spec, area, shard):
    stage = create_original_stage(spec, area, shard)
    process_original = stage.process_message

    def process_message(message, db):
        yield from process_original(message, db)
        if getattr(message, "source", "") == POISON_SOURCE:
            raise ZeroDivisionError
        if getattr(message, "source", "") == FATAL_SOURCE and spec.name == "binner":
            signal.raise_signal(signal.SIGKILL)

    stage.process_message = process_message
    return stage


def run_faulty_program():
    StageSpec.create_stage = create_faulty_stage
    main()


if __name__ == "__main__":
    run_faulty_program()

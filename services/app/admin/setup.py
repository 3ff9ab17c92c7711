"""`hubbub setup`: migrates the store, creates the topics and rebuilds areas."""

from collections.abc import Callable, Sequence

from hubbub.config.deployment import Config
from hubbub.errors import InputError
from hubbub.services.app.admin.dead_letters import import_dead_letter_topic
from hubbub.services.app.admin.rebuild import rebuild_area
from hubbub.services.app.runtime.kafka import progress
from hubbub.services.app.runtime.stores import (
    apply_stored_shard_counts,
    check_layouts,
    check_pseudonym_key,
    open_store,
)


async def set_up_deployment(
    config: Config, rebuild_areas: Sequence[str], report_progress: Callable[[str], None]
) -> None:
    if unknown := set(rebuild_areas) - config.areas.keys():
        raise InputError(f"there is no area {min(unknown)}; there are {', '.join(config.areas)}")
    with open_store(config, allow_migration=True) as engine:
        report_progress("The store's schema is up to date.")
        if config.pseudonym_key:
            check_pseudonym_key(engine, config.pseudonym_key)
        if engine.dialect.name == "postgresql":
            created = await progress.set_up_topics(config.kafka, engine, report_progress)
            report_progress(
                f"Created {', '.join(created)}." if created else "The topics are up to date."
            )
            if letter_count := await import_dead_letter_topic(config.kafka, engine):
                report_progress(f"Moved the dead letters to the store: {letter_count:,}.")
        with engine.begin() as db:
            config = apply_stored_shard_counts(db, config)
            for name in rebuild_areas:
                rebuild_area(db, config.areas[name])
            check_layouts(db, config.areas.values())
    for name in rebuild_areas:
        report_progress(f"Rebuilt {name} from its stored posts.")

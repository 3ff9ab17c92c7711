import secrets

import pytest
from sqlalchemy import make_url, select, text, update

from hubbub.config.area import Area
from hubbub.config.deployment import Config
from hubbub.services.app.admin.doctor import run_checks
from hubbub.store.checkpoints import checkpoints
from hubbub.store.positions import positions
from hubbub.store.store_metadata import store_metadata
from tests.servers.deployment import create_kafka_deployment
from tests.servers.processes import find_free_port

NYC = Area(name="nyc", timezone="America/New_York", shards=4)


def get_check_messages(status, **settings):
    results = run_checks(Config.model_validate(settings))
    return {result.subject: result.message for result in results if result.status == status}


def get_faults(deployment, **overrides):
    return get_check_messages("FAULT", **deployment.settings | overrides)


def override_kafka_settings(deployment, **overrides):
    return deployment.settings["kafka"] | overrides


@pytest.fixture(scope="module")
def kafka_deployment(kafka_server, postgresql_server, tmp_path_factory):
    with create_kafka_deployment(
        kafka_server, postgresql_server, tmp_path_factory.mktemp("doctor"), [NYC]
    ) as deployment:
        with deployment.engine.begin() as db:
            db.execute(checkpoints.insert().values(("binner", "nyc", 0, 0, b"")))
        yield deployment


def test_valid_deployment_passes_all_checks(kafka_deployment):
    lines = [line.split(None, 2) for line in kafka_deployment.run_command("doctor").splitlines()]
    subjects = "areas sources listeners database schema layouts key scrubbing"
    subjects += " brokers topics durability lag"
    assert [line[:2] for line in lines[:-1]] == [["ok", subject] for subject in subjects.split()]
    assert lines[-1][:2] == ["note", "replicas"] and "not running: binner" in lines[-1][2]


def test_doctor_lists_all_faults_redacts_password_and_exits_nonzero(run_hubbub, tmp_path):
    (tmp_path / "hubbub.toml").write_text(f"""
        store = "postgresql://hubbub:hunter2@127.0.0.1:{find_free_port()}/hubbub"
        kafka.servers = "127.0.0.1:{find_free_port()}"
    """)
    result = run_hubbub("doctor", cwd=tmp_path, fails=True)
    assert result.stderr == "hubbub: found faults in: database, brokers\n"
    assert "start the database" in result.stdout and "check kafka.servers" in result.stdout
    assert "hunter2" not in result.stdout


def test_doctor_does_not_create_sqlite_store(tmp_path):
    assert (
        "`hubbub up` will create" in get_check_messages("note", data=tmp_path / "data")["database"]
    )
    assert not list(tmp_path.iterdir())


def test_doctor_does_not_record_layout_of_new_area(kafka_deployment):
    assert not get_faults(kafka_deployment, areas={"paris": {}})
    with kafka_deployment.engine.connect() as db:
        assert not [name for name in db.scalars(select(store_metadata.c.name)) if "paris" in name]


def test_doctor_reports_missing_key_file_and_corrupt_sqlite_store(run_hubbub, tmp_path):
    (tmp_path / "hubbub.toml").write_text(f'data = "."\npseudonym_key = "{secrets.token_hex(9)}"')
    run_hubbub("setup", cwd=tmp_path)
    assert "pseudonym.key is missing" in get_check_messages("FAULT", data=tmp_path)["key"]
    (tmp_path / "damaged.db").write_text("not SQLite\n" * 100)
    assert (
        "restore it"
        in get_check_messages("FAULT", store=f"sqlite:///{tmp_path}/damaged.db")["database"]
    )


def test_doctor_reports_settings_that_fail_at_startup(tmp_path):
    invalid_file = tmp_path / "junk"
    invalid_file.write_text("junk")

    def get_setting_faults(**settings):
        return get_check_messages("FAULT", data=tmp_path, **settings)

    assert get_setting_faults(areas={"nyc": {"model": invalid_file}})["areas"].startswith(
        "areas.nyc: "
    )
    assert "junk" in get_setting_faults(areas={"nyc": {"polygons": invalid_file}})["areas"]
    assert (
        "expected one or more of"
        in get_setting_faults(sources={"app": {"kind": "push", "area": "rome"}})["sources"]
    )
    assert (
        "gone.csv"
        in get_setting_faults(sources={"past": {"kind": "file", "paths": "gone.csv"}})["sources"]
    )
    assert "read_tokens" in get_setting_faults(listen={"query_http": "0.0.0.0:8080"})["listeners"]
    assert (
        "PEM"
        in get_setting_faults(tls={"cert_file": invalid_file, "key_file": invalid_file})[
            "listeners"
        ]
    )


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"password": "wrong"}, "check the user and the password"),
        ({"database": "absent"}, "create the database"),
        ({"query": {"sslmode": "require"}}, "PGSSLMODE"),
    ],
)
def test_doctor_suggests_remedy_for_connection_error(kafka_deployment, change, remedy):
    url = make_url(kafka_deployment.settings["store"]).set(**change).render_as_string(False)
    (fault,) = get_faults(kafka_deployment, store=url).items()
    assert fault[0] == "database" and remedy in fault[1]


def test_doctor_reports_missing_or_newer_schema(kafka_deployment, postgresql_server):
    with postgresql_server.create_database() as url:
        assert "run `hubbub setup`" in get_faults(kafka_deployment, store=url)["schema"]
    with kafka_deployment.engine.begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = version_num || '+'"))
    newer_faults = get_faults(kafka_deployment)
    with kafka_deployment.engine.begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = rtrim(version_num, '+')"))
    assert "upgrade Hubbub" in newer_faults["schema"]


def test_doctor_reports_key_and_layout_mismatch(kafka_deployment):
    faults = get_faults(
        kafka_deployment, pseudonym_key=secrets.token_hex(9), areas={"nyc": {"shards": 2}}
    )
    assert "restore that key" in faults["key"] and "setup --rebuild nyc" in faults["layouts"]


@pytest.mark.parametrize(
    ("change", "subject", "remedy"),
    [
        ({"prefix": "other"}, "topics", "other.posts"),
        ({"retention_hours": 5}, "durability", "retention.ms 3600000, not 18000000"),
        ({"partitions": 5}, "topics", "a new kafka.prefix"),
        ({"replication": 9}, "brokers", "start more brokers or lower kafka.replication"),
        ({"tls": True}, "brokers", "kafka.tls"),
    ],
)
def test_doctor_reports_invalid_kafka_settings(kafka_deployment, change, subject, remedy):
    (fault,) = get_faults(
        kafka_deployment, kafka=override_kafka_settings(kafka_deployment, **change)
    ).items()
    assert fault[0] == subject and remedy in fault[1]


def test_doctor_reports_stored_offset_beyond_end_offset(kafka_deployment):
    def get_faults_at_offset(offset):
        with kafka_deployment.engine.begin() as db:
            db.execute(update(positions).values(next_offset=offset))
        return get_faults(kafka_deployment)

    assert "a new kafka.prefix" in get_faults_at_offset(7)["lag"]
    assert not get_faults_at_offset(0)

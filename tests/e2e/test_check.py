"""What `check` finds, that it changes nothing, and that each fix which it prints works."""

import re

import pytest
from promise import apply_fix, assert_equal, slots

from rig import KafkaCluster, Postgres, free_port, wait_for
from rig.process import unique_name


def findings(sidecar, *arguments, expect, severity="problem"):
    """Each finding of that severity, with its detail and fix."""
    printed = sidecar.command("check", *arguments, expect=expect).stdout
    return re.findall(rf"^{severity} +(.*\n(?: .*\n)*)", printed, re.MULTILINE)


def test_a_server_is_set_up_by_the_printed_fixes(make_sidecar):
    server = Postgres({"wal_level": "replica", "synchronous_standby_names": "*", "synchronous_commit": "local"})
    server.allow_plugins("pgoutput", "test_decoding")
    with server:
        db = server.create_database()
        db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        sidecar = make_sidecar({"source": {"url": db.url}})
        level, standby = findings(sidecar, expect=1)
        assert "wal_level" in level and "restart" in level and "synchronous standby" in standby
        (unlimited,) = findings(sidecar, expect=1, severity="warning")
        apply_fix(db, level + standby + unlimited)
        server.restart()
        if db.value("SELECT current_setting('output_plugin_libraries', true)"):
            (refused,) = findings(sidecar, expect=1)
            assert "output_plugin_libraries" in sidecar.catch_up(expect=1).log
            apply_fix(db, refused)
            wait_for(lambda: db.value("SHOW output_plugin_libraries") == "pgoutput, test_decoding, cdcproto")
        assert findings(sidecar, expect=0, severity="warning") == []
        sidecar.catch_up()
        assert_equal(db, sidecar, "t")

        (server.folder / "cdcproto.so").unlink()
        server.configure({"dynamic_library_path": server.folder})
        server.restart()
        assert "make install" in findings(sidecar, expect=1)[0]


def test_a_missing_publication_is_not_blamed_on_the_configuration(db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, secret text)")
    source = {"plugin": "pgoutput", "include": ["public.*"]}
    sidecar = make_sidecar({"source": source, "tables": {"public.t": {"exclude_columns": ["secret"]}}})
    (missing,) = findings(sidecar, expect=1, severity="(?:problem|warning)(?! +max_slot)")
    assert "there is no publication" in missing
    log = sidecar.catch_up(expect=1).log
    assert "there is no publication" in log and "source.include" not in log
    db.sql(missing.partition("fix: ")[2])
    assert "table public.t goes to" in sidecar.command("check").stdout


def test_one_check_lists_every_problem_of_role_and_tables(db, kafka, registry, make_sidecar):
    role = unique_name("Cdc ")
    db.sql(
        f'''CREATE ROLE "{role}" LOGIN; CREATE SCHEMA "Odd";
        CREATE TABLE "Odd"."T t" (id int PRIMARY KEY); CREATE TABLE guarded (id int PRIMARY KEY);
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE TABLE imaged (id int PRIMARY KEY, v int);
        CREATE TABLE blind (v int); CREATE TABLE parts (id int PRIMARY KEY, v int) PARTITION BY HASH (id);
        CREATE TABLE part_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE part_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1)'''.replace("T t", "T t")
    )
    both = {"images": "both"}
    url = db.url_for(role.replace(" ", "%20"))
    sidecar = make_sidecar({"source": {"url": url}, "tables": {"public.imaged": both, "public.parts": both}})

    problems = findings(sidecar, expect=1)
    warnings = [text for text in findings(sidecar, expect=1, severity="warning") if "public.blind" in text]
    for expected in ["may not replicate", "GRANT USAGE", "BYPASSRLS", "public.imaged REPLICA IDENTITY FULL"]:
        assert expected in "".join(problems)
    sidecar.catch_up(expect=1)
    apply_fix(db, "".join(problems + warnings))
    assert len(findings(sidecar, expect=0, severity="warning")) == 1
    assert (slots(db), kafka.topics(sidecar.name)) == ([], [])
    assert not [subject for subject in registry.request("GET", "/subjects") if subject.startswith(sidecar.name)]

    db.sql("INSERT INTO guarded VALUES (1); INSERT INTO blind VALUES (1); INSERT INTO parts VALUES (1), (2), (3)")
    sidecar.catch_up()
    db.sql("UPDATE parts SET v = 1; DELETE FROM blind")
    sidecar.catch_up()
    assert_equal(db, sidecar, "guarded", "blind", "parts")


def test_register_registers_what_differs_and_run_adds_nothing(db, registry, sidecar):
    subject = f"{sidecar.topic('t')}-value"
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    assert subject in sidecar.command("check").stdout
    sidecar.command("check", "--register")
    assert subject not in sidecar.command("check").stdout
    sidecar.catch_up()
    assert registry.versions(subject) == [1]
    db.sql("ALTER TABLE t ADD v int")
    assert subject in sidecar.command("check").stdout
    sidecar.command("check", "--register")
    assert registry.versions(subject) == [1, 2]
    sidecar.catch_up()
    assert registry.versions(subject) == [1, 2]


def test_an_existing_topic_keeps_its_settings_and_check_says_where_they_hurt(db, kafka, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    kafka.create_topic(sidecar.topic("t"), 2, {"cleanup.policy": "compact,delete"})
    assert any("deletes old records" in text for text in findings(sidecar, expect=1))
    assert "deletes old records" in sidecar.catch_up(expect=1).stderr
    assert kafka.topic_config(sidecar.topic("t"))["cleanup.policy"] == "compact,delete"


def test_every_service_that_is_out_is_named(db, registry, make_sidecar):
    source, schemas = db.url_for(port=free_port()), registry.url_through(free_port())
    sidecar = make_sidecar({"source": {"url": source}, "registry": {"url": schemas}})
    first, second = findings(sidecar, expect=1)
    assert "PostgreSQL" in first and "registry" in second


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"t": {"partitions": 2}}, "tables.t names no captured table"),
        ({"public.T": {"exclude_columns": ["v"]}}, "tables.public.T names no captured table"),
        ({"public.t": {"key": ["ID"]}}, "key names column ID"),
        ({"public.t": {"exclude_columns": ["w"]}}, 'exclude_columns names "w"'),
    ],
)
def test_a_slip_in_a_name_stops_the_first_run(db, make_sidecar, section, message):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v int)")
    run = make_sidecar({"tables": section}).catch_up(expect=None)
    assert run.returncode in (1, 2) and message in run.log
    assert slots(db) == []


@pytest.mark.parametrize(
    "setting", ["acks=1", "topic.request.required.acks=0", "enable.idempotence=false", "transactional.id=x", "lingr=1"]
)
def test_a_kafka_property_that_could_lose_records_is_refused(db, sidecar, setting):
    assert setting.partition("=")[0] in sidecar.catch_up("--set", f"kafka.properties.{setting}", expect=2).log
    assert slots(db) == []


@pytest.mark.slow
def test_a_broker_that_cannot_do_transactions(db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    with KafkaCluster(properties={"transaction.state.log.replication.factor": 3}) as cluster:
        sidecar = make_sidecar(kafka=cluster)
        (problem,) = findings(sidecar, expect=1)
        assert "transaction.state.log.replication.factor=1" in problem and "kafka.delivery: at-least-once" in problem
        assert "cannot do transactions" in sidecar.catch_up(expect=1).log
        sidecar.catch_up("--set", "kafka.delivery=at-least-once")
        assert_equal(db, sidecar, "t")
        cluster.kill()


def test_a_pattern_that_matches_no_table_is_named(db, sidecar):
    db.sql("CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE secrets (id int PRIMARY KEY)")
    sidecar.configure({"source": {"include": ["public.*", "app.userz"], "exclude": ["secrets"]}})
    assert "as in public.secrets" in sidecar.catch_up(expect=2).log
    sidecar.configure({"source": {"exclude": ["public.secrets"]}})
    findings = sidecar.command("check").stdout
    assert "source.include has app.userz" in findings
    assert "source.exclude has" not in findings

    db.sql("INSERT INTO orders VALUES (7)")
    sidecar.catch_up()
    assert [line["key"] for line in sidecar.command("tail", "orders").json_lines()] == [{"id": 7}]

"""A pipeline writes and deletes only in its own topics, and only one server at a time has its name."""

import json

import pytest
from promise import assert_equal, await_equal, slots, start_streaming, states, table_rows, topic_rows

from rig import KafkaCluster, Postgres, read_raw
from rig.process import unique_name
from rig.releases import build_release
from rig.sidecar import built_binary

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"


@pytest.fixture
def prefix(kafka):
    """Of topics whose names do not contain a pipeline's name."""
    name = unique_name("shards")
    yield name
    kafka.delete_topics(*kafka.topics(f"{name}."))


@pytest.fixture
def make_pipeline(make_database, make_sidecar, prefix):
    """Returns a database with table t, and a pipeline from it into the topic <prefix>.t."""

    def make(ids, has_registry=True, **defaults):
        db = make_database()
        db.sql(TABLE)
        db.sql("INSERT INTO t SELECT unnest(%s::int[])", [ids])
        defaults |= {"topic": f"{prefix}.{{table}}"} | ({} if has_registry else {"format": "json"})
        config = {"source": {"url": db.url}, "defaults": defaults}
        return db, make_sidecar(config) if has_registry else make_sidecar(config, registry=None)

    return make


def read_keys_and_values(kafka, topic):
    return [(record.raw_key, record.raw_value) for record in read_raw(kafka, topic)]


def assert_refused(sidecar, message):
    assert message in sidecar.command("check", "--register", expect=1).stdout
    for arguments in [], ["--recover"]:
        assert message in sidecar.catch_up(*arguments, expect=1).stderr


@pytest.mark.parametrize("ids, has_registry", [([1, 2], True), ([], True), ([1, 2], False)])
def test_a_topic_of_another_pipeline_is_refused(kafka, registry, make_pipeline, prefix, ids, has_registry):
    topic = f"{prefix}.t"
    first_db, first = make_pipeline(ids, has_registry)
    second_db, second = make_pipeline([3], has_registry)
    second_db.sql("ALTER TABLE t ADD extra int")
    first.catch_up()
    expected = read_keys_and_values(kafka, topic)

    assert_refused(second, f"topic {topic} belongs to pipeline {first.name}")
    assert read_keys_and_values(kafka, topic) == expected and slots(second_db) == []
    assert not has_registry or registry.versions(f"{topic}-value") == registry.versions(f"{topic}-key") == [1]
    first_db.sql("INSERT INTO t VALUES (9)")
    first.catch_up()
    first.command("verify")


def test_a_topic_that_tables_share_is_claimed_once(db, kafka, make_sidecar, prefix):
    db.sql("; ".join(f"CREATE TABLE t{number} (id int PRIMARY KEY)" for number in range(3)))
    sidecar = make_sidecar({"defaults": {"topic": f"{prefix}.all"}})
    sidecar.catch_up()
    claim_keys = [record.raw_key for record in read_raw(kafka, "cdcproto.topic-owners")]
    assert claim_keys.count(f"{prefix}.all/{sidecar.name}".encode()) == 1


def test_of_two_pipelines_that_start_together_one_gets_the_topic(kafka, make_pipeline, prefix):
    pipelines = [make_pipeline([index], has_registry=False)[1] for index in range(2)]
    exit_codes = [run.wait() for run in [pipeline.start("--until-caught-up") for pipeline in pipelines]]
    assert sorted(exit_codes) == [0, 1]
    assert [json.loads(key) for key, _ in read_keys_and_values(kafka, f"{prefix}.t")] == [{"id": exit_codes.index(0)}]


@pytest.mark.parametrize("key_clause, policy", [("PRIMARY KEY", "compact"), ("", "delete")])
def test_a_table_that_joins_is_refused_a_topic_with_foreign_records(db, kafka, sidecar, key_clause, policy):
    topic = sidecar.topic("t")
    sidecar.catch_up()
    kafka.create_topic(topic, config={"cleanup.policy": policy})
    kafka.produce(topic, b'{"id":1}', b'{"id":1,"owner":"another application"}')
    expected = read_keys_and_values(kafka, topic)
    db.sql(f"CREATE TABLE t (id int {key_clause}); INSERT INTO t VALUES (2)")
    db.sql("TRUNCATE t; INSERT INTO t VALUES (3)")

    assert_refused(sidecar, f"topic {topic} has records from another writer")
    assert read_keys_and_values(kafka, topic) == expected
    kafka.delete_topics(topic)
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


@pytest.mark.parametrize("has_registry", [True, False])
def test_topics_stay_with_their_pipeline_after_drop_and_lost_state(kafka, make_pipeline, prefix, has_registry):
    db, first = make_pipeline([1, 2, 3], has_registry)
    _, second = make_pipeline([4], has_registry)
    first.catch_up()
    first.command("drop", "--yes")
    assert "belongs to pipeline" in second.catch_up(expect=1).stderr
    db.sql("DELETE FROM t WHERE id = 1")
    first.catch_up()
    kafka.delete_topics(f"{first.name}.state")
    db.sql("DELETE FROM t WHERE id = 2")
    first.catch_up()
    assert first.command("verify").stdout == "public.t: equal, 1 rows\n"

    first.command("drop", "--yes")
    kafka.delete_topics(f"{prefix}.t")
    second.catch_up()
    assert f"belongs to pipeline {second.name}" in first.catch_up(expect=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("has_registry, state", [(False, "kept"), (False, "dropped"), (True, "lost")])
def test_a_topic_of_release_0_1_0_stays_with_its_pipeline(kafka, make_pipeline, has_registry, state):
    db, first = make_pipeline([1, 2], has_registry)
    _, second = make_pipeline([3], has_registry)
    first.binary = build_release("0.1.0").binary
    first.catch_up()
    first.binary = built_binary()
    assert "has records from another writer" in second.catch_up(expect=1).stderr
    if state == "dropped":
        first.command("drop", "--yes")
    elif state == "lost":
        kafka.delete_topics(f"{first.name}.state")
    db.sql("DELETE FROM t WHERE id = 1")
    first.catch_up()
    assert first.command("verify").stdout == "public.t: equal, 1 rows\n"


def test_a_topic_that_its_pipeline_has_left_is_free_once_deleted(kafka, make_pipeline, prefix):
    _, first = make_pipeline([1], has_registry=False)
    second_db, second = make_pipeline([2])
    first.catch_up()
    first.configure({"source": {"exclude": ["public.t"]}})
    first.catch_up()
    assert "belongs to pipeline" in second.catch_up(expect=1).stderr
    kafka.delete_topics(f"{prefix}.t")
    second.catch_up()
    columns, expected = table_rows(second_db, "t")
    assert topic_rows(second, f"{prefix}.t", columns) == expected


def test_a_table_that_gains_a_key_after_drop_gets_a_compacted_topic(db, kafka, sidecar):
    db.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    sidecar.catch_up()
    sidecar.command("drop", "--yes")
    db.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
    sidecar.catch_up()
    assert kafka.topic_config(sidecar.topic("t"))["cleanup.policy"] == "compact"
    assert_equal(db, sidecar, "t")


@pytest.mark.slow
@pytest.mark.parametrize("other_server", ["unrelated", "physical copy"])
def test_the_same_name_on_another_server_is_refused_while_the_first_is_alive(make_sidecar, other_server):
    with Postgres() as server:
        db = server.create_database()
        db.sql(f"{TABLE}; INSERT INTO t VALUES (1), (2)")
        with Postgres() if other_server == "unrelated" else server.standby() as other:
            if other_server == "unrelated":
                other_db = other.create_database()
                other_db.sql(TABLE)
            else:
                other.promote()
                other_db = other.database(db.name)
            other_db.sql("DELETE FROM t; INSERT INTO t VALUES (3)")
            first = make_sidecar({"source": {"url": db.url}})
            second = make_sidecar({"name": first.name, "source": {"url": other_db.url}})
            run = first.start()
            run.wait_for_log("public.t is in sync")

            catch_up = ["run", "--until-caught-up"]
            for command in ["drop", "--yes"], catch_up, [*catch_up, "--recover"], ["resync", "t"], ["check"]:
                refused = second.command(*command, expect=1)
                assert "is running against another server" in refused.stdout + refused.stderr
            assert slots(other_db) == []
            db.sql("INSERT INTO t VALUES (4)")
            await_equal(db, first, run, "t")
            assert [record.op for record in first.records("t")] == ["R", "R", "I"]
            assert run.log.count("info: streaming") == 1, "the first instance was fenced"

            run.kill()
            second.catch_up("--recover")
            assert_equal(other_db, second, "t")


@pytest.mark.parametrize(
    "setting",
    [
        {"cleanup.policy": "delete"},
        {"cleanup.policy": "compact,delete", "retention.ms": "-1", "retention.bytes": "1000000"},
        {"cleanup.policy": "compact"},
    ],
    ids=["retention time", "retention size", "compacted event log"],
)
def test_a_setting_that_removes_records_stops_the_table_at_every_start(db, kafka, make_sidecar, setting):
    is_event_log = setting == {"cleanup.policy": "compact"}
    sidecar = make_sidecar({"defaults": {"partition": "table" if is_event_log else "key"}})
    db.sql(f"{TABLE}; INSERT INTO t VALUES (1)")
    sidecar.catch_up()
    kafka.set_topic_config(sidecar.topic("t"), setting)
    db.sql("INSERT INTO t VALUES (2)")
    assert "cleanup.policy" in sidecar.command("check", expect=1).stdout
    for _ in range(2):
        assert "cleanup.policy" in sidecar.catch_up(expect=1).stderr
    assert states(sidecar, expect=1) == {"t": "failed"} and len(sidecar.raw_records("t")) == 1

    kafka.set_topic_config(sidecar.topic("t"), {"cleanup.policy": "delete" if is_event_log else "compact"})
    sidecar.catch_up()
    assert_equal(db, sidecar, "t")


@pytest.mark.slow
def test_topics_get_three_replicas_whatever_the_brokers_default(db, make_sidecar):
    db.sql(TABLE)
    with KafkaCluster(3, {"default.replication.factor": 1, "min.insync.replicas": 1}) as cluster:
        sidecar = make_sidecar(kafka=cluster)
        start_streaming(sidecar).wait_for_log("public.t is in sync")
        topics = cluster.admin.list_topics(timeout=60).topics
        for name in sidecar.topic("t"), f"{sidecar.name}.state", "cdcproto.topic-owners":
            assert len(topics[name].partitions[0].replicas) == 3

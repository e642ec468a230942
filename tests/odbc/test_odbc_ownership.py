"""Ownership for a source that has no replication slot."""

from rig.process import unique_name


def test_a_table_moves_to_another_shard_with_its_topic(sqlite, kafka, make_sidecar):
    """A round of reads outlasts poll_ms, and --until-caught-up must still end."""
    tables = [f"t{index}" for index in range(9)]
    for table in tables:
        sqlite.sql(f"CREATE TABLE {table} (id integer PRIMARY KEY)", f"INSERT INTO {table} VALUES (1)")
    prefix = unique_name("shop")
    common = {"defaults": {"topic": f"{prefix}.{{table}}"}}
    shards = [make_sidecar(sqlite.config(mode="bulk", poll_ms=10) | common) for _ in range(2)]
    shards[0].catch_up()
    for index in 1, 0:
        shards[index].configure({"source": {"shard": f"{index}/2"}})
        shards[index].catch_up()
    assert sum(shard.command("verify").stdout.count(": equal") for shard in shards) == len(tables)
    kafka.delete_topics(*kafka.topics(f"{prefix}."))


def test_the_lease_shows_that_a_pipeline_runs(sqlite, make_sidecar):
    def get_running():
        return sidecar.command("status", "--json", expect=None).json_lines()[0]["running"]

    sqlite.sql("CREATE TABLE t (id integer PRIMARY KEY)")
    sidecar = make_sidecar(sqlite.config(mode="incrementing"))
    run = sidecar.start()
    run.wait_for_log("info: streaming")
    assert "is running" in sidecar.command("drop", "--yes", expect=1).stderr
    assert get_running() is True
    run.terminate()
    assert get_running() is False
    sidecar.command("drop", "--yes")

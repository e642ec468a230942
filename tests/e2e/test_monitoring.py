"""Metrics, health and status of a running pipeline, and the alerts and dashboard that read them."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import pytest

from rig import ROOT, KafkaCluster, Proxy, wait_for
from rig.endpoints import Endpoints
from rig.process import HOST, clean_environment, output_of
from rig.sidecar import built_binary, merged
from rig.tools import promtool

MONITORING = ROOT / "sidecar/deploy/monitoring"
ODD_NAME = 'a"b\\c\nd é'


@pytest.fixture
def start(db, make_sidecar):
    """Starts a pipeline, and returns it with its run and its pages once it is in the phase."""
    db.sql("CREATE TABLE t (id int PRIMARY KEY, day date); INSERT INTO t VALUES (1), (2)")

    def start(config=None, phase="streaming", sidecar=None):
        pages = Endpoints()
        sidecar = sidecar or make_sidecar(config)
        sidecar.configure(merged(config or {}, pages.config))
        run = sidecar.start()
        run.wait_for(lambda: pages.in_phase(phase), phase)
        return sidecar, run, pages

    return start


def test_the_figures_match_what_was_published(db, start):
    sidecar, run, pages = start({"log": {"format": "json", "level": "debug"}})
    run.wait_for(lambda: pages.metric("records_total") == 2 and pages.metric("table_resyncing") == 0)
    db.sql("INSERT INTO t VALUES (3, 'infinity'), (4, NULL), (5, NULL); UPDATE t SET day = now() WHERE id = 4")
    db.sql("DELETE FROM t WHERE id = 5")
    run.wait_for(lambda: len(sidecar.records("t")) == 7 and pages.metric("queued_records") == 0)

    counts = {"read": 2, "insert": 3, "update": 1, "delete": 1}
    assert {op: pages.metric("records_total", table="public.t", op=op) for op in counts} == counts
    size = sum(len(record.raw_key) + len(record.raw_value or b"") for record in sidecar.raw_records("t"))
    assert pages.metric("record_bytes_total", pipeline=sidecar.name) == size
    assert [pages.metric(name) for name in ("caveats_total", "errors_total")] == [1, 0]
    assert pages.metric("schema_versions_total") == 1
    run.wait_for(lambda: pages.metric("retained_wal_bytes") and pages.metric("lag_bytes") is not None)

    status = pages.status()
    (table,) = status["tables"]
    assert (status["name"], status["ready"], status["last_error"]) == (sidecar.name, True, None)
    assert (table["table"], table["state"]) == ("public.t", "in sync") and counts.items() <= table["records"].items()
    assert status["commit_position"] >= sidecar.records("t")[-1].position[:16]

    assert pages.get("/healthz") == pages.get("/readyz") == (200, "streaming\n")
    assert pages.get("/metrics", "HEAD") == (200, "")
    assert [pages.get("/status", "POST")[0], pages.get("/")[0]] == [405, 404]

    served = set(re.findall(r"^# TYPE (\w+)", pages.get("/metrics")[1], re.MULTILINE))
    for file in MONITORING.iterdir():
        assert set(re.findall(r"cdcproto_\w+", file.read_text())) <= served, file
    assert set(re.findall(r"cdcproto_\w+", (ROOT / "docs/monitoring.md").read_text())) == served

    assert run.terminate() == 0
    assert all({"time", "level", "message"} <= set(json.loads(line)) for line in run.log.splitlines())


@pytest.mark.slow
def test_an_outage_elsewhere_is_unready_but_healthy(db, start):
    with Proxy(db.server.port) as proxy:
        _, run, pages = start({"source": {"url": db.url_for(port=proxy.port)}, "http": {"stuck_seconds": 2}})
        proxy.cut()
        run.wait_for(lambda: pages.in_phase("waiting"))

        def outlasted_the_limit():
            assert pages.get("/healthz")[0] == 200
            return pages.metric("last_delivery_age_seconds") > 3

        run.wait_for(outlasted_the_limit)
        assert pages.get("/readyz")[0] == 503
        assert pages.metric("errors_total") >= 1 and pages.status()["last_error"]["message"] in run.log
        assert pages.metric("retained_wal_bytes") is None
        proxy.restore()
        run.wait_for(lambda: pages.get("/readyz")[0] == 200)


@pytest.mark.slow
def test_a_kafka_outage_is_unready_but_healthy_and_loses_nothing(db, start):
    with Proxy() as proxy, KafkaCluster(listeners={"PROXIED": "PLAINTEXT"}, advertised={"PROXIED": proxy.port}) as own:
        proxy.target = own.ports[0]["PROXIED"]
        sidecar, run, pages = start({"kafka": {"brokers": f"{HOST}:{proxy.port}"}, "http": {"stuck_seconds": 20}})
        sidecar.kafka = own
        run.wait_for(lambda: len(sidecar.records("t")) == 2 if pages.metric("records_total") else False)

        def while_healthy(condition):
            def holds():
                assert pages.get("/healthz")[0] == 200, run.log
                return condition()

            run.wait_for(holds, timeout=120)

        proxy.cut()
        db.sql("INSERT INTO t VALUES (3); DELETE FROM t WHERE id = 1")
        while_healthy(lambda: pages.metric("queued_records"))
        while_healthy(lambda: pages.get("/readyz") == (503, "waiting\n"))
        assert [pages.metric("phase", phase=phase) for phase in ("waiting", "streaming")] == [1, 0]
        assert "Kafka" in pages.status()["last_error"]["message"]
        db.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 5000000))")
        while_healthy(lambda: min(pages.metric("retained_wal_bytes"), pages.metric("lag_bytes")) > 5000000)
        assert pages.metric("errors_total") >= 1 and pages.metric("last_delivery_age_seconds") > 20
        assert pages.get("/readyz")[0] == 503

        proxy.restore()
        while_healthy(lambda: pages.get("/readyz")[0] == 200 and sidecar.fold("t") == db.keyed_rows("t"))
        while_healthy(lambda: pages.metric("queued_records") == 0)
        assert len(sidecar.records("t")) == 4
        assert run.terminate() == 0


def test_a_stuck_pipeline_shows_with_how_far_it_came(db):
    """It sticks on a pipe that nobody reads."""
    db.sql("CREATE TABLE t AS SELECT id, repeat('x', 200) AS note FROM generate_series(1, 60000) id")
    db.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
    pages = Endpoints()
    settings = [f"--set=http.listen={pages.config['http']['listen']}", "--set=http.stuck_seconds=1"]
    command = [built_binary(), "run", "--source", db.url, *settings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment()) as run:
        try:
            for _ in range(45000):
                run.stdout.readline()
            wait_for(lambda: pages.get("/healthz")[0] == 503)
            assert "stuck for" in pages.get("/readyz")[1]
            assert pages.status()["tables"][0]["state"] == "resyncing"
            assert 0 < pages.metric("resync_progress_ratio") < 1 and 0 < pages.metric("resync_rows") < 60000
            for _ in range(15000):
                run.stdout.readline()
            wait_for(lambda: pages.get("/healthz")[0] == 200 and pages.metric("table_resyncing") == 0)
        finally:
            run.kill()


def test_stale_and_parked_tables_show_after_a_restart_too(db, start):
    db.sql("CREATE TABLE big (id int PRIMARY KEY, note text)")
    config = {"defaults": {"resync": "manual", "on_table_error": "park"}, "kafka": {"max_record_bytes": 20000}}
    sidecar, run, pages = start(config)
    run.wait_for(lambda: pages.metric("records_total") == 2 and pages.metric("table_resyncing") == 0)
    db.sql("ALTER TABLE t ALTER day TYPE date USING current_date; INSERT INTO big VALUES (1, repeat('x', 50000))")

    def both_show():
        return pages.metric("table_stale", table="public.t") and pages.metric("table_parked", table="public.big")

    run.wait_for(both_show)
    assert pages.metric("errors_total") >= 1
    assert run.terminate() == 0
    _, run, pages = start(sidecar=sidecar)
    run.wait_for(both_show, timeout=20)
    assert {table["state"] for table in pages.status()["tables"]} == {"stale", "parked"}
    db.sql("DROP TABLE t")
    run.wait_for(lambda: {table["state"] for table in pages.status()["tables"]} == {"gone", "parked"})
    assert pages.metric("table_stale", table="public.t") == 0


def test_a_stream_that_waits_behind_a_migration_shows_and_then_its_lag(db, start):
    db.sql("""ALTER TABLE t ADD body text, ALTER body SET STORAGE EXTERNAL; UPDATE t SET body = repeat('x', 9000)""")
    _, run, pages = start()
    run.wait_for(lambda: pages.metric("records_total") == 2 and pages.metric("table_resyncing") == 0)
    run.child.send_signal(signal.SIGSTOP)
    db.sql("UPDATE t SET day = now()")
    with db.connect(autocommit=False) as migration:
        migration.execute("LOCK t")
        run.child.send_signal(signal.SIGCONT)
        run.wait_for(lambda: pages.metric("blocked_seconds") > 2)
        assert pages.get("/healthz") == (200, "streaming\n")
    run.wait_for(lambda: pages.metric("lag_seconds") > 1.5)
    run.wait_for(lambda: pages.metric("blocked_seconds") < 1 and pages.metric("lag_seconds") == 0)


def test_an_instance_that_has_lost_the_slot_keeps_no_alert_firing(db, start):
    with Proxy(db.server.port) as proxy:
        config = {"source": {"url": db.url_for(port=proxy.port)}, "defaults": {"resync": "manual"}}
        sidecar, first, pages = start(config)
        first.wait_for_log("is in sync")
        db.sql("ALTER TABLE t ALTER day TYPE date USING current_date")
        first.wait_for(lambda: pages.metric("table_stale") and pages.metric("retained_wal_bytes") is not None)
        proxy.cut()
        start({"source": {"url": db.url}}, sidecar=sidecar)
        proxy.restore()
        first.wait_for(lambda: pages.in_phase("standby"))
        assert [pages.metric(name) for name in ("table_stale", "retained_wal_bytes")] == [0, None]


def test_a_start_waits_for_kafka_though_a_masked_table_is_gone(start):
    with Proxy() as nothing:
        nothing.cut()
        config = {"kafka": {"brokers": f"{HOST}:{nothing.port}"}, "tables": {"public.old": {"exclude_columns": ["a"]}}}
        _, run, _ = start(config, phase="waiting")
        assert run.terminate() == 0


@pytest.mark.parametrize(
    ("terminal", "shown"),
    [
        (True, rb"\[#+ *\] +\d+% \d+ rows\r"),
        pytest.param(False, rb"table public.t: \d+ rows, \d+%", marks=pytest.mark.slow),
    ],
    ids=["a bar on a terminal", "lines in a log"],
)
def test_a_long_read_shows_its_progress(db, terminal, shown):
    db.sql("CREATE TABLE t AS SELECT id, repeat('x', 200) AS note FROM generate_series(1, 60000) id")
    ours, theirs = pty.openpty() if terminal else os.pipe()
    command, said = [built_binary(), "run", "--source", db.url, "--until-caught-up"], bytearray()

    def has_shown_it():
        run.stdout.read(100000)  # reading slowly makes it long
        if select.select([ours], [], [], 0.06)[0]:
            said.extend(os.read(ours, 65536))
        return re.search(shown, said)

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=clean_environment()) as run:
        try:
            while not has_shown_it():
                assert run.poll() is None, said
        finally:
            run.kill()
            os.close(ours)
            os.close(theirs)


def test_a_standby_is_healthy_and_ready(start):
    sidecar, _, _ = start()
    _, _, pages = start(phase="standby", sidecar=sidecar)
    assert pages.get("/healthz") == pages.get("/readyz") == (200, "standby\n")
    assert [pages.metric("phase", phase=phase) for phase in ("standby", "streaming")] == [1, 0]


@pytest.mark.slow
def test_promtool_accepts_the_metrics_whatever_a_table_is_called(db, start):
    quoted = ODD_NAME.replace('"', '""')
    db.sql(f'CREATE TABLE "{quoted}" (id int PRIMARY KEY); INSERT INTO "{quoted}" VALUES (1)')
    _, run, pages = start()
    run.wait_for(lambda: pages.metric("records_total", table=f"public.{ODD_NAME}") == 1)
    output_of([promtool(), "check", "metrics"], input=pages.get("/metrics")[1])
    assert f"public.{ODD_NAME}" in [table["table"] for table in pages.status()["tables"]]


@pytest.mark.slow
def test_each_alert_fires_for_its_fault_and_not_otherwise():
    cases = ROOT / "tests/deploy/alerts_cases.yaml"
    output_of([promtool(), "test", "rules", cases])
    for alert in re.findall(r"alert: (\w+)", (MONITORING / "alerts.yaml").read_text()):
        assert alert in cases.read_text() and alert in (ROOT / "docs/monitoring.md").read_text()


@pytest.mark.slow
def test_the_dashboards_queries_are_valid(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text().replace("$__rate_interval", "1m"))["panels"]
    rules = [{"record": f"panel{panel['id']}", "expr": panel["targets"][0]["expr"]} for panel in panels]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    said = output_of([promtool(), "check", "rules", tmp_path / "rules"])
    assert f"{len(panels)} rules found" in said

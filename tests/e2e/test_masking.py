"""An excluded or masked value appears nowhere."""

import hashlib
import hmac

import pytest
from promise import assert_equal, await_delivery, each, start_streaming

from rig import Proxy, read_raw

KEY = "a key for the tests"
SECRETS = [b"ada@example.org", b"4111111111111111", b"hunter2", b"20250-"]


def hashed(text):
    return hmac.new(KEY.encode(), text.encode(), hashlib.sha256).hexdigest()


def test_hidden_values_reach_no_record_log_or_state(db, kafka, make_sidecar):
    formats = {"protobuf": "nested", "avro": "flat", "json": "generic", "csv": "wrapper"}
    mask = {"hash": ["email", "n"], "redact": ["card", "born"], "key": KEY}
    defaults = {"partitions": 1, "images": "both", "deletes": "both", "mask": mask, "exclude_columns": ["pass*"]}
    tables = {f"public.{name}": {"format": name, "layout": layout} for name, layout in formats.items()}
    sidecar = make_sidecar({"defaults": defaults, "tables": tables, "log": {"level": "debug"}})
    for table in formats:
        db.sql(f"""CREATE TABLE {table} (email text PRIMARY KEY, n int, card text, born date, password text);
            ALTER TABLE {table} REPLICA IDENTITY FULL;
            INSERT INTO {table} VALUES ('ada@example.org', 42, '4111111111111111', '20250-01-01', 'hunter2')""")
    sidecar.catch_up()
    for table in formats:
        db.sql(f"""ALTER TABLE {table} RENAME card TO pan; ALTER TABLE {table} RENAME password TO word;
            INSERT INTO {table} SELECT 'x' || email, NULL, pan, born, word FROM {table};
            UPDATE {table} SET email = 'bob@example.org' WHERE n = 42; DELETE FROM {table} WHERE n IS NULL""")
    sidecar.catch_up()
    sidecar.command("verify")

    row = {"email": hashed("bob@example.org"), "n": hashed("42"), "pan": "[redacted]", "born": "[redacted]"}
    assert sidecar.fold("protobuf") == {(row["email"],): row}
    everything = b"".join((run.stdout + run.stderr).encode() for run in sidecar.runs)
    for topic in kafka.topics(f"{sidecar.name}."):
        everything += b"".join((record.raw_key or b"") + (record.raw_value or b"") for record in read_raw(kafka, topic))
    assert everything.count(row["email"].encode()) >= 2 * len(formats)
    assert [secret for secret in [*SECRETS, KEY.encode()] if secret in everything] == []


def test_hiding_a_column_later_rewrites_the_topic(db, sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card text, pin int); INSERT INTO t VALUES (1, '4111', 7)")
    sidecar.catch_up()
    sidecar.configure({"tables": {"public.t": {"include_columns": ["id", "card"], "mask": {"redact": ["card"]}}}})
    sidecar.catch_up()
    assert sidecar.fold("t") == {(1,): {"id": 1, "card": "[redacted]", "pin": None}}

    sidecar.configure({"tables": {"public.t": {"mask": {"redact": ["id"]}}}})
    refused = sidecar.command("check", expect=1)
    assert "is in its key, so it cannot be redacted" in refused.stdout + refused.stderr


def test_a_column_is_hidden_in_changes_from_before_its_rename(db, make_sidecar):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, cc text)")
    sidecar = make_sidecar({"defaults": {"mask": {"redact": ["cc"]}}})
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (1, '4111'); ALTER TABLE t RENAME cc TO card")
    sidecar.configure({"defaults": {"mask": {"redact": ["card"]}}})
    sidecar.catch_up()
    assert sidecar.records("t")[0].after == {"id": 1, "cc": "[redacted]"}


def test_a_renamed_table_does_not_show_its_hidden_columns(db, make_sidecar):
    hidden = {"exclude_columns": ["card"]}
    sidecar = make_sidecar({"tables": {"public.users": hidden}})
    db.sql("CREATE TABLE users (id int PRIMARY KEY, card text); INSERT INTO users VALUES (1, '4111')")
    sidecar.catch_up()
    db.sql("ALTER TABLE users RENAME TO users_old; CREATE TABLE users (LIKE users_old INCLUDING ALL)")
    db.sql("INSERT INTO users VALUES (2, '5500')")
    for _ in range(2):  # by the second, the name belongs to the new table in the state too
        assert "tables.public.users_old" in sidecar.catch_up(expect=1).log
    assert sidecar.topic("users_old") not in sidecar.kafka.topics(sidecar.name)

    sidecar.configure({"tables": {"public.users_old": hidden}})
    sidecar.catch_up()
    assert (sidecar.fold("users_old"), sidecar.fold("users")) == ({(1,): {"id": 1}}, {(2,): {"id": 2}})


INVOICES = """CREATE TABLE invoice (id int PRIMARY KEY, card text) PARTITION BY RANGE (id);
    CREATE TABLE invoice_old PARTITION OF invoice FOR VALUES FROM (0) TO (10); INSERT INTO invoice VALUES (1, '4111')"""


@pytest.mark.parametrize("on_error", ["stop", "park"])
def test_a_detached_partition_does_not_show_its_hidden_columns(db, make_sidecar, on_error):
    hidden = {"exclude_columns": ["card"]}
    sidecar = make_sidecar({"defaults": {"on_table_error": on_error}, "tables": {"public.invoice": hidden}})
    db.sql(INVOICES)
    sidecar.catch_up()
    db.sql("ALTER TABLE invoice DETACH PARTITION invoice_old")
    assert "tables.public.invoice_old" in sidecar.catch_up(expect=1).log
    assert "has rows of public.invoice," in sidecar.catch_up(expect=1).log
    assert "tables.public.invoice_old" in sidecar.command("check", expect=1).stdout
    assert sidecar.topic("invoice_old") not in sidecar.kafka.topics(sidecar.name)

    sidecar.configure({"tables": {"public.invoice_old": hidden}})
    sidecar.catch_up()
    assert (sidecar.fold("invoice_old"), sidecar.fold("invoice")) == ({(1,): {"id": 1}}, {})


@pytest.mark.parametrize("then", ["", "UPDATE users SET card = '5500'"], ids=["read", "streamed"])
def test_an_attached_table_does_not_show_its_hidden_columns(db, make_sidecar, then):
    hidden = {"exclude_columns": ["card"]}
    sidecar = make_sidecar({"tables": {"public.users": hidden}})
    db.sql("""CREATE TABLE users (id int PRIMARY KEY, card text); INSERT INTO users VALUES (1, '4111');
        CREATE TABLE people (LIKE users INCLUDING ALL) PARTITION BY RANGE (id)""")
    sidecar.catch_up()
    db.sql(f"ALTER TABLE people ATTACH PARTITION users DEFAULT; {then}")
    for _ in range(2):
        assert "tables.public.people" in sidecar.catch_up(expect=1).log
    assert sidecar.raw_records("people") == []

    sidecar.configure({"tables": {"public.people": hidden}})
    sidecar.catch_up()
    assert [row.get("card") for row in sidecar.fold("people").values()] == [None]


def test_a_partition_is_detached_freely_if_the_defaults_hide_as_much(db, make_sidecar):
    config = {"defaults": {"exclude_columns": ["card"]}, "tables": {"public.invoice": {"partitions": 2}}}
    sidecar = make_sidecar(config)
    db.sql(INVOICES)
    sidecar.catch_up()
    db.sql("ALTER TABLE invoice DETACH PARTITION invoice_old")
    sidecar.catch_up()
    assert sidecar.fold("invoice_old") == {(1,): {"id": 1}}


def test_a_partition_is_remembered_when_another_table_takes_its_roots_name(db, make_sidecar):
    sidecar = make_sidecar({"tables": {"public.invoice": {"exclude_columns": ["card"]}}})
    db.sql(INVOICES)
    sidecar.catch_up()
    db.sql("""ALTER TABLE invoice DETACH PARTITION invoice_old; DROP TABLE invoice;
        CREATE TABLE invoice (id int PRIMARY KEY, card text); INSERT INTO invoice TABLE invoice_old""")
    assert "has rows of public.invoice," in sidecar.catch_up(expect=1).log


def test_a_rename_that_hides_or_shows_a_column_rewrites_the_topic(db, make_sidecar):
    hiding = {"exclude_columns": ["ssn"], "mask": {"hash": ["email"], "key": KEY}, "optional_columns": ["ssn", "email"]}
    sidecar = make_sidecar({"defaults": hiding, "tables": {"public.item": {"include_columns": ["id", "price"]}}})
    db.sql("""CREATE TABLE item (id int PRIMARY KEY, price int); INSERT INTO item VALUES (1, 5);
        CREATE TABLE person (login text PRIMARY KEY, tax text); INSERT INTO person VALUES ('ada', 'secret')""")
    run = start_streaming(sidecar)
    run.wait_for(lambda: run.log.count("is in sync") == 2, "the snapshots")
    db.sql("ALTER TABLE item ADD cents int; UPDATE item SET cents = 500")
    await_delivery(db, sidecar, run)
    db.sql("""ALTER TABLE item DROP price; ALTER TABLE item RENAME cents TO price;
        ALTER TABLE person RENAME tax TO ssn; ALTER TABLE person RENAME login TO email""")
    run.wait_for(lambda: run.log.count("is in sync") == 4, "the resyncs", timeout=20)
    assert run.terminate() == 0
    assert_equal(db, sidecar, "item")
    last = {record.raw_key: record.raw_value for record in sidecar.raw_records("person")}
    ((key, value),) = [(key, value) for key, value in last.items() if value]
    assert hashed("ada").encode() in key and b"secret" not in value


def test_a_copy_that_takes_a_hidden_columns_name_in_its_transaction_is_hidden(db, make_sidecar):
    sidecar = make_sidecar({"defaults": {"mask": {"redact": ["ssn"]}}})
    db.sql("CREATE TABLE t (id int PRIMARY KEY, ssn text); INSERT INTO t VALUES (1, 'secret')")
    run = start_streaming(sidecar)
    run.wait_for_log("public.t is in sync")
    db.sql(
        "ALTER TABLE t ADD new text; UPDATE t SET new = ssn; ALTER TABLE t DROP ssn; ALTER TABLE t RENAME new TO ssn"
    )
    await_delivery(db, sidecar, run)
    values = [record.raw_value for record in sidecar.raw_records("t")]
    assert len(values) > 1 and b"secret" not in b"".join(values)


@pytest.mark.parametrize("apart", [True, False], ids=["in two migrations", "in one"])
def test_a_renamed_column_stays_hidden_when_its_rows_get_another_name(db, make_sidecar, apart):
    sidecar = make_sidecar({"defaults": {"exclude_columns": ["card"]}})
    db.sql(f"{INVOICES}; CREATE TABLE users (id int PRIMARY KEY, card text); INSERT INTO users VALUES (1, '4111')")
    sidecar.catch_up()
    db.sql("ALTER TABLE users RENAME card TO pan; ALTER TABLE invoice RENAME card TO pan")
    if apart:
        sidecar.catch_up()
    db.sql("ALTER TABLE users RENAME TO accounts; ALTER TABLE invoice DETACH PARTITION invoice_old")
    sidecar.catch_up()
    assert sidecar.fold("accounts") == sidecar.fold("invoice_old") == {(1,): {"id": 1}}


def test_the_copies_that_pg_repack_makes_are_not_captured(db, kafka, sidecar):
    db.sql("CREATE SCHEMA repack; CREATE TABLE repack.mine AS SELECT 1 AS id")
    sidecar.catch_up()
    db.sql("ALTER EXTENSION plpgsql ADD SCHEMA repack; CREATE TABLE repack.table_1 AS TABLE repack.mine")
    sidecar.catch_up()
    assert kafka.topics(f"{sidecar.name}.repack") == [sidecar.topic("repack.mine")]


def test_a_partition_that_was_detached_and_dropped_stops_nothing(db, kafka, make_sidecar):
    sidecar = make_sidecar({"tables": {"public.invoice": {"exclude_columns": ["card"]}}})
    db.sql(INVOICES)
    sidecar.catch_up()
    each(db, "ALTER TABLE invoice DETACH PARTITION invoice_old\nDROP TABLE invoice_old")
    sidecar.catch_up()
    assert kafka.topics(f"{sidecar.name}.public") == [sidecar.topic("invoice")] and sidecar.fold("invoice") == {}


def test_a_column_that_is_renamed_in_a_detached_partition_stays_hidden(db, make_sidecar):
    sidecar = make_sidecar({"defaults": {"exclude_columns": ["card"]}})
    db.sql(INVOICES)
    sidecar.catch_up()
    each(db, "ALTER TABLE invoice DETACH PARTITION invoice_old\nALTER TABLE invoice_old RENAME card TO pan")
    sidecar.catch_up()
    assert sidecar.fold("invoice_old") == {(1,): {"id": 1}}


def test_excluded_values_do_not_leave_the_server(db, make_sidecar):
    class RecordingProxy(Proxy):
        received = bytearray()

        def _read_replies(self, server):
            for chunk in super()._read_replies(server):
                self.received += chunk
                yield chunk

    db.sql("""CREATE TABLE t (id int PRIMARY KEY, note text, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, 'read', repeat('secret', 1000))""")
    with RecordingProxy(db.server.port) as proxy:
        url = db.url.replace(f":{db.server.port}", f":{proxy.port}")
        sidecar = make_sidecar({"source": {"url": url}, "tables": {"public.t": {"exclude_columns": ["body"]}}})
        sidecar.catch_up()
        each(db, "INSERT INTO t SELECT 2, 'streamed', body FROM t\nUPDATE t SET note = 'updated' WHERE id = 1")
        sidecar.catch_up()
    assert sidecar.fold("t") == {(1,): {"id": 1, "note": "updated"}, (2,): {"id": 2, "note": "streamed"}}
    assert b"streamed" in proxy.received and b"secretsecret" not in proxy.received

"""DDL that changes a table with no row events, and DDL that must cost no resync."""

import pytest

from rig import Sidecar
from rig.releases import build_release

EVENT_TIMINGS = [
    "while stopped",
    pytest.param("while running", marks=pytest.mark.slow),
    pytest.param("during an upgrade", marks=pytest.mark.slow),
]

PLAIN = "CREATE TABLE {t} (id int PRIMARY KEY, v int); INSERT INTO {t} VALUES (1, 10), (2, 20)"
LOG = "CREATE TABLE {t} (id int, v int); ALTER TABLE {t} REPLICA IDENTITY FULL; INSERT INTO {t} VALUES (1, 10), (1, 10)"
MOODS = """CREATE TYPE {t}_mood AS ENUM ('sad', 'glad'); CREATE TABLE {t} (id int PRIMARY KEY, v {t}_mood);
    INSERT INTO {t} VALUES (1, 'sad'), (2, 'glad')"""
PAIRS = """CREATE TYPE {t}_pair AS (a int, b int); CREATE TABLE {t} (id int PRIMARY KEY, v {t}_pair);
    INSERT INTO {t} VALUES (1, (1, 2))"""
PARTS = """CREATE TABLE {t} (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE aside.{t}_1 PARTITION OF {t} FOR VALUES FROM (0) TO (10);
    CREATE TABLE aside.{t}_2 PARTITION OF {t} FOR VALUES FROM (10) TO (20);
    CREATE TABLE aside.{t}_3 (v int, id int NOT NULL); INSERT INTO aside.{t}_3 VALUES (3, 21);
    INSERT INTO {t} VALUES (1, 1), (11, 2)"""
LOG_PARTS = """CREATE TABLE {t} (id int, v int) PARTITION BY RANGE (id);
    CREATE TABLE aside.{t}_1 PARTITION OF {t} FOR VALUES FROM (0) TO (10); INSERT INTO {t} VALUES (1, 1);
    CREATE TABLE aside.{t}_3 (LIKE {t}); ALTER TABLE aside.{t}_3 REPLICA IDENTITY FULL"""
DECLARED = """CREATE TABLE {t} (id int PRIMARY KEY, v xml); INSERT INTO {t} VALUES (1, '<?xml version="1.0"?><a/>')"""
ATTACH = "ALTER TABLE {t} ATTACH PARTITION aside.{t}_3 FOR VALUES FROM (20) TO (30)"
SWAP = """CREATE TABLE {t}_new (LIKE {t} INCLUDING ALL); INSERT INTO {t}_new VALUES (2, 22), (3, 33)
    ALTER TABLE {t} RENAME TO {t}_old; ALTER TABLE {t}_new RENAME TO {t}"""

# A table's name, how it is made, the event with a transaction to a line, and the ops that it adds if they are fixed.
EVENTS: dict[str, tuple[str, str, str | None]] = {
    "swapped": (PLAIN, SWAP, "RRD"),
    "swapped_log": (LOG, SWAP, "TRR"),
    "made_again": (PLAIN, "DROP TABLE {t}; CREATE TABLE {t} (id int PRIMARY KEY, v int)", "DD"),
    "renamed_and_back": (
        PLAIN,
        "ALTER TABLE {t} RENAME TO {t}_away; DELETE FROM {t}_away WHERE id = 1; ALTER TABLE {t}_away RENAME TO {t}",
        None,
    ),
    "hidden_and_back": (
        PLAIN,
        "ALTER TABLE {t} SET SCHEMA aside; DELETE FROM aside.{t} WHERE id = 1; ALTER TABLE aside.{t} SET SCHEMA public",
        None,
    ),
    "rewritten": (PLAIN, "ALTER TABLE {t} ALTER v TYPE int USING v + 1", "RR"),
    "rewritten_around_truncate": (
        PLAIN,
        "ALTER TABLE {t} ALTER v TYPE int USING v + 1; TRUNCATE {t}; INSERT INTO {t} VALUES (1, 1);"
        "ALTER TABLE {t} ALTER v TYPE int USING v + 1",
        "TTIR",
    ),
    "partition_meanwhile": (
        PLAIN,
        "CREATE TABLE aside.{t} (LIKE {t}) PARTITION BY RANGE (id); ALTER TABLE aside.{t} ATTACH PARTITION {t} DEFAULT;"
        "DELETE FROM {t} WHERE id = 1; ALTER TABLE aside.{t} DETACH PARTITION {t}",
        "RD",
    ),
    "rewritten_key": (PLAIN, "ALTER TABLE {t} ALTER id TYPE int USING id + 1", "RRD"),
    "rewritten_log": (LOG, "ALTER TABLE {t} ALTER v TYPE int USING v + 1", "TRR"),
    "retyped": (PLAIN, "ALTER TABLE {t} ALTER v TYPE text", "RR"),
    "defaulted": (PLAIN, "ALTER TABLE {t} ADD w int DEFAULT 5", "RR"),
    "defaulted_once": (PLAIN, "ALTER TABLE {t} ADD w int DEFAULT 5; ALTER TABLE {t} ALTER w DROP DEFAULT", "RR"),
    "parts_defaulted_once": (PARTS, "ALTER TABLE {t} ADD w int DEFAULT 5; ALTER TABLE {t} ALTER w DROP DEFAULT", "RR"),
    "parts_widened_by_null": (PARTS, "ALTER TABLE {t} ADD w int", ""),
    "retyped_in_place": (DECLARED, "ALTER TABLE {t} ALTER v TYPE text", "R"),
    "defaulted_and_vacuumed": (
        PLAIN,
        "ALTER TABLE {t} ADD w int DEFAULT 5; ALTER TABLE {t} ALTER w DROP DEFAULT\nVACUUM FULL {t}",
        None,
    ),
    "numbered": (PLAIN, "ALTER TABLE {t} ADD w serial", "RR"),
    "generated": (PLAIN, "ALTER TABLE {t} ADD w int GENERATED ALWAYS AS (v * 2) STORED", "RR"),
    "unlogged_meanwhile": (
        PLAIN,
        "ALTER TABLE {t} SET UNLOGGED; UPDATE {t} SET v = 0; ALTER TABLE {t} SET LOGGED",
        None,
    ),
    "emptied_unlogged": (PLAIN, "ALTER TABLE {t} SET UNLOGGED; DELETE FROM {t}; ALTER TABLE {t} SET LOGGED", "DD"),
    "relabelled": (MOODS, "ALTER TYPE {t}_mood RENAME VALUE 'sad' TO 'blue'", "RR"),
    "new_label_renamed": (
        MOODS,
        "ALTER TYPE {t}_mood ADD VALUE 'hapy'\nINSERT INTO {t} VALUES (9, 'hapy')\n"
        "ALTER TYPE {t}_mood RENAME VALUE 'hapy' TO 'happy'",
        None,
    ),
    "new_composite_grown": (
        PLAIN,
        "CREATE TYPE {t}_pair AS (a int, b int); ALTER TABLE {t} ADD p {t}_pair; UPDATE {t} SET p = (1, 2)\n"
        "ALTER TYPE {t}_pair ADD ATTRIBUTE c int",
        None,
    ),
    "new_row_type_grown": (
        PLAIN,
        "CREATE TABLE aside.{t} (a int); ALTER TABLE {t} ADD r aside.{t}; UPDATE {t} SET r = ROW(1)\n"
        "ALTER TABLE aside.{t} ADD b int",
        None,
    ),
    "composite_added": (
        PLAIN,
        "CREATE TYPE {t}_pair AS (a int); ALTER TYPE {t}_pair OWNER TO pg_monitor; ALTER TABLE {t} ADD p {t}_pair",
        "",
    ),
    "composite_grown_and_back": (
        PAIRS,
        "ALTER TYPE {t}_pair ADD ATTRIBUTE c int; INSERT INTO {t} VALUES (2, (1, 2, 3))\n"
        "ALTER TYPE {t}_pair DROP ATTRIBUTE c",
        None,
    ),
    "composite_grown": (PAIRS, "ALTER TYPE {t}_pair ADD ATTRIBUTE c int", "R"),
    "composite_shrunk": (PAIRS, "ALTER TYPE {t}_pair DROP ATTRIBUTE a", "R"),
    "attached": (PARTS, ATTACH, "R"),
    "attached_and_written": (PARTS, ATTACH + "; INSERT INTO {t} VALUES (22, 4)", "IRR"),
    "attached_empty_to_log": (LOG_PARTS, ATTACH, ""),
    "attached_to_log": (LOG_PARTS, "INSERT INTO aside.{t}_3 VALUES (21, 3); " + ATTACH, "TRR"),
    "attached_to_log_and_emptied": (
        LOG_PARTS,
        "INSERT INTO aside.{t}_3 VALUES (21, 3); " + ATTACH + "; DELETE FROM aside.{t}_3\nVACUUM aside.{t}_3",
        "DTR",
    ),
    "detached": (PARTS, "ALTER TABLE {t} DETACH PARTITION aside.{t}_2", "D"),
    "detached_concurrently": (PARTS, "ALTER TABLE {t} DETACH PARTITION aside.{t}_2 CONCURRENTLY", "D"),
    "attached_again": (
        PARTS,
        "ALTER TABLE {t} DETACH PARTITION aside.{t}_2; UPDATE aside.{t}_2 SET id = 12;"
        "ALTER TABLE {t} ATTACH PARTITION aside.{t}_2 FOR VALUES FROM (10) TO (20)",
        None,
    ),
    "new_part_attached_again": (
        PARTS,
        "CREATE TABLE aside.{t}_4 PARTITION OF {t} DEFAULT; INSERT INTO {t} VALUES (41, 1), (42, 2);"
        "ALTER TABLE {t} DETACH PARTITION aside.{t}_4; DELETE FROM aside.{t}_4 WHERE id = 41;"
        "ALTER TABLE {t} ATTACH PARTITION aside.{t}_4 DEFAULT",
        None,
    ),
    "part_truncated": (PARTS, "TRUNCATE aside.{t}_2", "D"),
    "part_dropped": (PARTS, "DROP TABLE aside.{t}_2", "D"),
    "part_came_and_went": (PARTS, ATTACH + "; UPDATE {t} SET v = 0 WHERE id = 21; DROP TABLE aside.{t}_3", "UD"),
    "root_truncated": (PARTS, "TRUNCATE {t}; INSERT INTO {t} VALUES (2, 2)", "TTI"),
    "truncated_twice": (PLAIN, "TRUNCATE {t}; INSERT INTO {t} VALUES (2, 2), (3, 3)\nTRUNCATE {t}", "TTIITT"),
    "truncated_log": (LOG, "TRUNCATE {t}; INSERT INTO {t} VALUES (2, 2)", "TI"),
    "truncate_undone": (PLAIN, "BEGIN; TRUNCATE {t}; ROLLBACK", ""),
    "part_born": (
        PARTS,
        "CREATE TABLE aside.{t}_4 PARTITION OF {t} FOR VALUES FROM (40) TO (50)\nINSERT INTO {t} VALUES (41, 4)",
        "I",
    ),
    "part_born_with_text": (
        PARTS + "; ALTER TABLE {t} ADD note text",
        "CREATE TABLE aside.{t}_4 PARTITION OF {t} DEFAULT; INSERT INTO {t} VALUES (41, 4)",
        "I",
    ),
    "widened_by_null": (PLAIN, "ALTER TABLE {t} ADD w int", ""),
    "indexed": (PLAIN, "ALTER TABLE {t} ALTER v SET NOT NULL; CREATE UNIQUE INDEX ON {t} (v)\nANALYZE {t}", ""),
    "vacuumed": (PLAIN, "VACUUM FULL {t}\nCLUSTER {t} USING {t}_pkey\nREINDEX TABLE CONCURRENTLY {t}", None),
    "label_added": (MOODS, "ALTER TYPE {t}_mood ADD VALUE 'wry' BEFORE 'sad'", ""),
}


def take_first_snapshot(sidecar: Sidecar, timing: str) -> None:
    """For an upgrade, the DDL is compared with the state that release 0.1.0 stored."""
    current_binary = sidecar.binary
    if timing == "during an upgrade":
        sidecar.binary = build_release("0.1.0").binary
    sidecar.catch_up()
    sidecar.binary = current_binary

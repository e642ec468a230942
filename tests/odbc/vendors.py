"""Stand-ins for SQL Server, Db2, IBM i and Oracle. None is the real thing.

Each is PostgreSQL with the vendor's change tables and functions, as its manuals lay them out. cdcproto speaks
that vendor's SQL to a driver that has it translated here, and after each commit `capture` fills the tables.
"""

import functools
import json
import re
import socket
import socketserver
import struct
import sysconfig
import threading
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import sqlglot

from odbc.conformance import COLUMNS
from odbc.databases import Postgresql
from rig.postgres import Database
from rig.process import output_of

Row = dict[str, Any]

_WATCH = f"""
CREATE TABLE t {COLUMNS};
CREATE SCHEMA watch;
CREATE TABLE watch.changes (n serial, old text, new text);
CREATE FUNCTION watch.note() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN INSERT INTO watch.changes (old, new) VALUES (to_json(OLD), to_json(NEW)); RETURN NULL; END';
CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION watch.note();
"""


class Change(NamedTuple):
    old: Row | None
    new: Row | None

    @property
    def keeps_key(self) -> bool:
        return bool(self.old and self.new and self.old["id"] == self.new["id"])


def build_driver(folder: Path) -> Path:
    drivers = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "odbc")
    library = folder / "stand_in_driver.so"
    linked = ["-Wl,--no-as-needed", f"{drivers}/psqlodbcw.so", f"-Wl,-rpath,{drivers}"]
    source = Path(__file__).with_name("stand_in_driver.c")
    output_of(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library, *linked])
    return library


class Capturing:
    """A connection whose commits are captured."""

    def __init__(self, vendor: Vendor) -> None:
        self.vendor = vendor
        self.connection = vendor.database.connect(autocommit=False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.connection, name)

    def commit(self) -> None:
        taken = self.connection.execute("DELETE FROM watch.changes RETURNING *").fetchall()
        if taken:
            images = [[json.loads(text or "null", parse_float=Decimal) for text in row[1:]] for row in sorted(taken)]
            self.vendor.position += 100
            self.vendor.capture(self.connection, [Change(*pair) for pair in images])
        self.connection.commit()


class Vendor(Postgresql):
    product: str
    settings: Row
    layout: str
    lose_history: str
    """A statement that makes the database let go of every change so far."""

    def __init__(self, database: Database, driver: Path, folder: Path) -> None:
        super().__init__(database, str(driver))
        self.position = 900  # soon a digit longer
        database.sql(_WATCH + self.layout)
        self.env = {"STAND_IN_PRODUCT": self.product, "STAND_IN_SOCKET": str(folder / "sql")}
        translate = functools.cache(self.translate)

        class Translator(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                self.request.send(translate(self.request.recv(1 << 17).decode("utf-16-le")).encode("utf-16-le"))

        class Server(socketserver.UnixStreamServer):
            socket_type = socket.SOCK_SEQPACKET

        self.server = Server(self.env["STAND_IN_SOCKET"], Translator)
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def connect(self) -> Any:
        return Capturing(self)

    def config(self, **source: Any) -> dict[str, Any]:
        return super().config(**{"mode": "changes", "include": ["public.t"]} | self.settings | source)

    def translate(self, sql: str) -> str:
        raise NotImplementedError

    def capture(self, connection: Any, changes: list[Change]) -> None:
        raise NotImplementedError


def insert(connection: Any, table: str, *values: Any) -> None:
    connection.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(values))})", values)


def lsn(number: int) -> bytes:
    return number.to_bytes(10, "big")


def with_bytea(sql: str) -> str:
    return re.sub(r"\b[xX]'(\w*)'", r"'\\x\1'::bytea", sql)


class SqlServer(Vendor):
    product = "Microsoft SQL Server"
    settings = {"profile": "sqlserver"}
    layout = r"""
        CREATE SCHEMA cdc; CREATE SCHEMA sys;
        CREATE TABLE cdc.change_tables AS SELECT 1 AS object_id, 't'::regclass::int AS source_object_id,
          'dbo_t'::text AS capture_instance, '\x00000000000000000001'::bytea AS start_lsn, now() AS create_date;
        CREATE TABLE cdc.lsn_time_mapping AS SELECT start_lsn FROM cdc.change_tables;
        CREATE TABLE cdc."dbo_t_CT" ("__$start_lsn" bytea, "__$end_lsn" bytea, "__$seqval" bytea, "__$operation" int,
          "__$update_mask" bytea, id int, note varchar(40), amount numeric(9, 2), "__$command_id" int);
        CREATE TABLE sys.columns (object_id int, name text, is_computed int);
        CREATE TABLE sys.dm_server_services AS SELECT 'SQL Server Agent (MSSQLSERVER)' AS servicename, 1 AS status;
        CREATE TABLE sys.dm_exec_requests (session_id int, transaction_id int, command text);
        CREATE TABLE sys.dm_tran_session_transactions (session_id int, transaction_id int);
        CREATE FUNCTION object_id(text) RETURNS int RETURN $1::regclass::int;
        CREATE FUNCTION sysdatetime() RETURNS timestamp RETURN localtimestamp;
        CREATE FUNCTION sysutcdatetime() RETURNS timestamp RETURN now() AT TIME ZONE 'UTC';
        CREATE FUNCTION switchoffset(timestamptz, text) RETURNS timestamp RETURN $1 AT TIME ZONE 'UTC';
        CREATE FUNCTION sys.fn_cdc_get_max_lsn() RETURNS bytea
          RETURN (SELECT start_lsn FROM cdc.lsn_time_mapping ORDER BY 1 DESC LIMIT 1);
        CREATE FUNCTION sys.fn_cdc_get_min_lsn(text) RETURNS bytea
          RETURN (SELECT start_lsn FROM cdc.change_tables WHERE capture_instance = $1);
        CREATE FUNCTION sys.fn_cdc_decrement_lsn(bytea) RETURNS bytea RETURN set_byte($1, 9, get_byte($1, 9) - 1);
    """
    lose_history = 'DELETE FROM cdc."dbo_t_CT"; UPDATE cdc.change_tables SET start_lsn = sys.fn_cdc_get_max_lsn()'

    def translate(self, sql: str) -> str:
        tree = sqlglot.parse_one(sql.replace("@@SPID", "0"), "tsql")
        for conversion in list(tree.find_all(sqlglot.exp.Convert)):
            conversion.replace(sqlglot.exp.cast(conversion.expression, conversion.this))
        return re.sub(r"\bN'", "'", with_bytea(tree.sql("postgres")))

    def capture(self, connection: Any, changes: list[Change]) -> None:
        for command, change in enumerate(changes, 1):
            seqval = lsn(self.position - command)  # it need not rise
            for operation, row in zip((3, 4) if change.keeps_key else (1, 2), change, strict=True):
                if row:
                    head = (lsn(self.position), None, seqval, operation, b"\x07")
                    insert(connection, 'cdc."dbo_t_CT"', *head, *row.values(), command)
        insert(connection, "cdc.lsn_time_mapping", lsn(self.position))


_DB2_COMMON = "CREATE SCHEMA sysibm; CREATE TABLE sysibm.sysdummy1 AS SELECT 'Y'::text AS ibmreqd;"


class Db2(Vendor):
    """Updates come as one row with before columns."""

    product = "DB2/LINUXX8664"
    settings = {"profile": "db2"}
    splits_updates = False
    layout = rf"""{_DB2_COMMON}
        CREATE SCHEMA "ASN";
        CREATE FUNCTION larger(bytea, bytea) RETURNS bytea RETURN greatest($1, $2);
        CREATE AGGREGATE max(bytea) (sfunc = larger, stype = bytea);
        CREATE TABLE "ASN".ibmsnap_register (source_owner varchar(128), source_table varchar(128), global_record char,
          cd_owner varchar(128), cd_table varchar(128), cd_old_synchpoint bytea, cd_new_synchpoint bytea,
          before_img_prefix varchar(4), chg_upd_to_del_ins char, chgonly char, state char, synchpoint bytea);
        INSERT INTO "ASN".ibmsnap_register (global_record, synchpoint) VALUES ('Y', '\x00000000000000000001');
        INSERT INTO "ASN".ibmsnap_register
          VALUES ('public', 't', 'N', 'ASN  ', 'CDT', '\x00000000000000000001', NULL, 'X', 'N', 'N', 'A', NULL);
        CREATE TABLE "ASN".ibmsnap_prune_set (target_server char(18), apply_qual char(18), set_name char(18),
          synchtime timestamp, synchpoint bytea);
        CREATE TABLE "ASN"."CDT" (ibmsnap_commitseq bytea, ibmsnap_intentseq bytea, ibmsnap_operation char, id int,
          note varchar(40), amount numeric(9, 2), "Xid" int, "Xnote" varchar(40), "Xamount" numeric(9, 2));
    """
    lose_history = (
        """DELETE FROM "ASN"."CDT"; UPDATE "ASN".ibmsnap_register SET cd_old_synchpoint = cd_new_synchpoint"""
    )

    def translate(self, sql: str) -> str:
        """sqlglot has no Db2, so PostgreSQL is the only parser that sees this."""
        return re.sub(r"TABLE\((QSYS2\.DISPLAY_JOURNAL\([^()]*\))\)", r"\1", with_bytea(sql))

    def capture(self, connection: Any, changes: list[Change]) -> None:
        for intent, (old, new) in enumerate(changes):
            head = (lsn(self.position), lsn(self.position - 99 + intent))
            if old and new and not self.splits_updates:
                insert(connection, '"ASN"."CDT"', *head, "U", *new.values(), *old.values())
                continue
            for operation, row in (("I", new), ("D", old)):
                if row:
                    insert(connection, '"ASN"."CDT"', *head, operation, *row.values())
        advance = 'UPDATE "ASN".ibmsnap_register SET synchpoint = %s, cd_new_synchpoint = %s'
        connection.execute(advance, [lsn(self.position)] * 2)


class Db2Zos(Db2):
    """Updates come as a delete and an insert."""

    product = "DB2"
    settings = {"profile": "db2-zos"}
    splits_updates = True
    layout = Db2.layout + """UPDATE "ASN".ibmsnap_register SET chg_upd_to_del_ins = 'Y', before_img_prefix = NULL"""


class IbmI(Db2):
    product = "DB2/400 SQL"
    settings = {"profile": "ibmi", "journal": "SHOP/QSQJRN"}
    layout = f"""{_DB2_COMMON}
        CREATE SCHEMA qsys2;
        CREATE TABLE qsys2.systables AS SELECT 'public' AS table_schema, 't' AS table_name,
          'SHOP'::char(10) AS system_table_schema, 'T00001'::char(10) AS system_table_name;
        CREATE TABLE qsys2.journaled_objects AS SELECT 'SHOP' AS journal_library, 'QSQJRN' AS journal_name,
          'SHOP' AS object_library, 'T00001' AS object_name, '*FILE' AS object_type, '*BOTH' AS journal_images;
        CREATE TABLE qsys2.journal_info AS
          SELECT 'SHOP' AS journal_library, 'QSQJRN' AS journal_name, 'YES' AS delete_receiver_option;
        CREATE TABLE qsys2.journal_receiver_info AS SELECT 'SHOP' AS journal_library, 'QSQJRN' AS journal_name,
          'ATTACHED' AS status, now() AS attach_timestamp, 1::numeric(21) AS first_sequence_number,
          1::numeric(21) AS last_sequence_number;
        CREATE TABLE qsys2.syscolumns (column_name text, ordinal_position int, data_type char(8), length int,
          numeric_scale int, ccsid int, datetime_precision int, table_schema text DEFAULT 'public',
          table_name text DEFAULT 't');
        INSERT INTO qsys2.syscolumns VALUES ('id', 1, 'INTEGER', 4, 0, NULL, NULL),
          ('note', 2, 'VARCHAR', 40, NULL, 37, NULL), ('amount', 3, 'DECIMAL', 9, 2, NULL, NULL);
        CREATE TABLE qsys2.entries (sequence_number numeric(21), journal_code char, journal_entry_type char(2),
          commit_cycle numeric(21), entry_data bytea, null_value_indicators varchar(8000));
        CREATE FUNCTION qsys2.display_journal(journal_library text, journal_name text, starting_receiver_name text,
          starting_sequence numeric, ending_sequence numeric, journal_codes text, journal_entry_types text = NULL,
          object_library text = NULL, object_name text = NULL, object_objtype text = NULL, object_member text = NULL)
        RETURNS SETOF qsys2.entries LANGUAGE sql AS $$
          SELECT * FROM qsys2.entries WHERE sequence_number BETWEEN starting_sequence AND ending_sequence
          AND strpos(journal_codes, journal_code) > 0
          AND journal_entry_type = coalesce(journal_entry_types, journal_entry_type)
          AND coalesce(object_library || '/' || object_name, 'SHOP/T00001') = 'SHOP/T00001' $$;
    """
    lose_history = """DELETE FROM qsys2.entries;
        UPDATE qsys2.journal_receiver_info SET first_sequence_number = last_sequence_number"""

    @staticmethod
    def image(row: Row) -> tuple[bytes, str]:
        note = (row["note"] or "").encode("cp037")
        cents = int((row["amount"] or 0) * 100)
        packed = bytes.fromhex(f"{abs(cents):09}{'d' if cents < 0 else 'f'}")
        nulls = "".join("1" if value is None else "0" for value in row.values())
        return struct.pack(">iH40s", row["id"], len(note), note) + packed, nulls

    def journal(self, connection: Any, *entries: tuple[Any, ...]) -> None:
        for entry in entries:
            self.position += 1
            insert(connection, "qsys2.entries", self.position, *entry)
        connection.execute("UPDATE qsys2.journal_receiver_info SET last_sequence_number = %s", [self.position])

    def capture(self, connection: Any, changes: list[Change]) -> None:
        """Another job's transaction, which is rolled back, runs around this one."""
        other, own = self.position + 1, self.position + 2
        ghost = self.image({"id": 3, "note": "never committed", "amount": None})
        self.journal(connection, ("C", "SC", other), ("C", "SC", own), ("R", "PT", other, *ghost))
        for change in changes:
            for kind, row in zip(("UB", "UP") if all(change) else ("DL", "PT"), change, strict=True):
                if row:
                    self.journal(connection, ("R", kind, own, *self.image(row)))
        self.journal(connection, ("C", "CM", own), ("R", "DR", other, *ghost), ("C", "RB", other))


class Oracle(Vendor):
    product = "Oracle"
    settings = {"profile": "oracle"}
    layout = """
        CREATE TABLE watch.scn AS SELECT 900 AS latest, 0 AS oldest;
        CREATE VIEW dual AS SELECT 'X' AS dummy;
        CREATE VIEW "gv$transaction" AS SELECT ''::bytea AS xid WHERE false;
        CREATE TABLE watch.versions (id int, note varchar(40), amount numeric(9, 2), rowid text,
          versions_operation char, versions_startscn int, versions_endscn int);
        CREATE FUNCTION to_char(numeric) RETURNS varchar
          RETURN regexp_replace(trim_scale($1)::text, '^(-?)0[.]', '\\1.');
        CREATE FUNCTION to_char(int) RETURNS varchar RETURN $1::text;
        CREATE FUNCTION rowidtochar(text) RETURNS text RETURN $1;
        CREATE FUNCTION rawtohex(bytea) RETURNS text RETURN encode($1, 'hex');
        CREATE FUNCTION sys_extract_utc(timestamptz) RETURNS timestamp RETURN $1 AT TIME ZONE 'UTC';
        CREATE FUNCTION from_tz(timestamptz, text) RETURNS timestamptz RETURN $1::timestamp AT TIME ZONE $2;
        CREATE FUNCTION versions(low int, high int) RETURNS SETOF watch.versions LANGUAGE plpgsql AS $$ BEGIN
          IF low < (SELECT oldest FROM watch.scn) THEN RAISE 'ORA-01555: snapshot too old'; END IF;
          RETURN QUERY SELECT id, note, amount, rowid,
            (CASE WHEN versions_startscn > low THEN versions_operation END)::char,
            CASE WHEN versions_startscn > low THEN versions_startscn END,
            CASE WHEN versions_endscn <= high THEN versions_endscn END
          FROM watch.versions WHERE versions_startscn <= high AND coalesce(versions_endscn > low, true)
            AND (versions_operation <> 'D' OR versions_startscn > low);
        END $$;
    """
    lose_history = "UPDATE watch.scn SET oldest = latest - 1"

    def translate(self, sql: str) -> str:
        """sqlglot does not know VERSIONS BETWEEN or ALTER SESSION, so they are taken out first."""
        if sql.startswith("ALTER SESSION"):
            return "SELECT 1"
        sql = sql.replace("SCN MINVALUE AND MAXVALUE", "SCN NULL AND NULL")
        sql = re.sub(r'"public"."t" VERSIONS BETWEEN SCN (NULL|\d+ - 1) AND (NULL|\d+)', r"versions(\1, \2) w", sql)
        sqlglot.parse_one(sql, "oracle")
        for theirs, ours in {
            "DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER": "(SELECT latest FROM watch.scn)",
            "ROWNUM <= 1": "true",
            "SYSTIMESTAMP": "now()",
            "SS.FF'": "SS.US'",
        }.items():
            sql = sql.replace(theirs, ours)
        return sql

    def capture(self, connection: Any, changes: list[Change]) -> None:
        """A commit leaves one version of each row, and a row keeps its ROWID when its key changes."""
        for number, (old, new) in enumerate(changes):
            rowid = f"AAA{self.position:06}{number:03}"
            if old:
                end = """UPDATE watch.versions SET versions_endscn = %s WHERE id = %s AND versions_endscn IS NULL
                         AND versions_operation <> 'D' AND versions_startscn < %s RETURNING rowid"""
                (rowid,) = connection.execute(end, [self.position, old["id"], self.position]).fetchone()
            operation = "U" if old and new else "I" if new else "D"
            insert(connection, "watch.versions", *(new or old or {}).values(), rowid, operation, self.position)
        connection.execute("UPDATE watch.scn SET latest = %s", [self.position])

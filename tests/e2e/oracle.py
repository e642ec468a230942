"""Has PostgreSQL itself judge decoded values: each is cast back to its column's type and compared as text."""

import base64
import json
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from psycopg.sql import SQL, Identifier, Literal

from rig import Database
from rig.readers import plain


def column_of(field: Any) -> str:
    """The column that a Protobuf field carries, by the rule in docs/evolution.md."""
    if field.json_name != re.sub(r"_+(.?)", lambda found: found[1].upper(), field.name):
        return str(field.json_name.removesuffix(f"#{field.number}"))
    return re.sub(r"_v\d+$", "", field.name)


def live_fields(descriptor: Any) -> dict[str, Any]:
    return {column_of(field): field for field in descriptor.fields if not field.GetOptions().deprecated}


def by_column(row: Any) -> dict[str, Any]:
    values = plain(row)
    return {column: values[field.name] for column, field in live_fields(row.DESCRIPTOR).items()}


def _array_text(array: Mapping[str, Any], element_type: str) -> str:
    items = [str(text_of(value, element_type)) for value in array["values"]]
    items = ['"' + re.sub(r'["\\]', r"\\\g<0>", item) + '"' for item in items]
    for index in array.get("null_indexes", []):
        items.insert(index, "NULL")
    if not items:
        return "{}"
    dims = array.get("dims") or [len(items)]
    bounds = array.get("lower_bounds") or [1] * len(dims)
    assert math.prod(dims) == len(items)
    for length in reversed(dims):
        items = ["{" + ",".join(items[start : start + length]) + "}" for start in range(0, len(items), length)]
    return "".join(f"[{low}:{low + length - 1}]" for low, length in zip(bounds, dims, strict=True)) + "=" + items[0]


def text_of(value: Any, sql_type: str) -> str | None:
    """PostgreSQL's input text for a value as any of the readers gives it."""
    if value is None:
        return None
    if sql_type.endswith("[]"):
        return _array_text(json.loads(value) if isinstance(value, str) else value, sql_type[:-2])
    if sql_type == "bytea":
        return "\\x" + (base64.b64decode(value) if isinstance(value, str) else value).hex()
    return format(value, "f") if isinstance(value, Decimal) else str(value)


class Oracle:
    """Knows a table, with a column `id`, as it is now."""

    def __init__(self, db: Database, table: str) -> None:
        self.db = db
        self.types = dict(
            db.sql(
                "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute"
                " WHERE attrelid = quote_ident(%s)::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                [table],
            )
        )
        texts = SQL(", ").join(SQL("{}::text").format(Identifier(name)) for name in self.types)
        query = SQL("SELECT id, {} FROM {}").format(texts, Identifier(table))
        self.rows = {row[0]: row[1:] for row in db.session.execute(query)}
        self._judged: dict[tuple[str | None, ...], Any] = {}

    def check(self, row: Mapping[str, Any], caveats: Iterable[Mapping[str, str]] = (), prefix: str = "") -> None:
        exact = {caveat["column"]: caveat["exact"] for caveat in caveats if caveat["kind"] == "clamped"}
        texts = tuple(exact.get(prefix + name) or text_of(row[name], kind) for name, kind in self.types.items())
        if texts not in self._judged:
            casts = (
                SQL("{}::{}::text").format(Literal(text), SQL({"character": "bpchar", "bit": "varbit"}.get(kind, kind)))
                for text, kind in zip(texts, self.types.values(), strict=True)
            )
            self._judged[texts] = self.db.session.execute(SQL("SELECT ") + SQL(", ").join(casts)).fetchone()
        pairs = zip(self.types, self._judged[texts], self.rows[int(row["id"])], strict=True)
        wrong = {name: (decoded, stored) for name, decoded, stored in pairs if decoded != stored}
        assert not wrong, f"decoded and stored values differ in row {row['id']}: {wrong}"

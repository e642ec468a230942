"""The steps of a migration. Each appends SQL to a ScriptBuilder, or nothing if its precondition does not hold.

No combination of steps is a table error or a gap under the documented contract, so a pipeline must never stop on one.
"""

import dataclasses
from collections.abc import Callable

from migration_model import (
    COMPOSITE_TYPE,
    DOMAIN_TYPE,
    ENUM_TYPE,
    LARGE_TEXT_TYPES,
    MASKED_COLUMN,
    PARTITION_SIZE,
    PUBLICATION,
    SEQUENCE_TOKEN,
    Boundary,
    Column,
    Relation,
    Schema,
    ScriptBuilder,
    Table,
    format_bounds,
)

type StepFunction = Callable[[ScriptBuilder], None]

# For each type: (new type, USING expression). Only those that add a length or a precision avoid a table rewrite.
TYPE_CHANGES: dict[str, list[tuple[str, str | None]]] = {
    "integer": [("bigint", None), ("integer", "{} + 1"), ("numeric(12,2)", None), ("varchar(40)", None)],
    "bigint": [("integer", None), ("bigint", "{} * 2")],
    "numeric(12,2)": [("numeric(14,2)", None), ("numeric(14,4)", None), ("integer", None)],
    "varchar(40)": [("varchar(5000)", None), ("text", None), ("varchar(40)", "{} || 'x'"), ("integer", "length({})")],
    "varchar(5000)": [("varchar(6000)", None), ("text", None)],
    "text": [("varchar(5000)", None), ("text", "{} || 'x'"), ("integer", "length({})")],
    ENUM_TYPE: [("varchar(40)", None), (DOMAIN_TYPE, None)],
    COMPOSITE_TYPE: [("text", None)],
}
REVERSIBLE_TYPES = ({"integer", "bigint"}, {"numeric(12,2)", "numeric(14,2)", "numeric(14,4)"}, set(LARGE_TEXT_TYPES))


# Writes


def insert_row(builder: ScriptBuilder, table: Table) -> None:
    reusable_ids = [
        row_id
        for row_id in sorted(table.deleted_ids - table.row_ids)
        if not table.partitions or row_id // PARTITION_SIZE in table.partitions
    ]
    builder.insert_rows(table, reusable_ids[:1] or [allocate_row_id(builder, table)])


def allocate_row_id(builder: ScriptBuilder, table: Table) -> int:
    """A table without partitions stays within the id range that it has, since it may be attached later."""
    return builder.allocate_id(
        table.partitions or {row_id // PARTITION_SIZE for row_id in table.row_ids | table.deleted_ids}
    )


def update_rows(builder: ScriptBuilder, table: Table, condition: str) -> None:
    column = builder.choose_column(table.get_columns("data", "masked", "region"))
    value = builder.generate_value(column) if column.is_not_null or builder.rng.random() < 0.9 else "NULL"
    builder.emit(f"UPDATE {table} SET {column.name} = {value}{condition}")


def write_row(builder: ScriptBuilder, table: Table | None = None) -> None:
    table = table or builder.table
    operation = builder.rng.choices(
        ["insert", "update", "update_all", "delete", "change_key", "update_and_delete"], [3, 6, 1, 2, 2, 1]
    )[0]
    if operation == "insert" or not table.row_ids or not builder.can_modify_rows(table):
        insert_row(builder, table)
        return
    row_id = builder.rng.choice(sorted(table.row_ids))
    condition = f" WHERE {table.key[0].name} = {row_id}"
    if operation.startswith("update"):
        update_rows(builder, table, "" if operation == "update_all" else condition)
    if operation.endswith("delete"):
        builder.emit(f"DELETE FROM {table}{condition}")
    elif operation == "change_key":
        new_id = allocate_row_id(builder, table)
        assignments = ", ".join(f"{column.name} = {new_id}" for column in table.get_columns("id"))
        builder.emit(f"UPDATE {table} SET {assignments}{condition}")
        table.row_ids.add(new_id)
    else:
        return
    delete_ids(table, {row_id})


def delete_ids(table: Table, row_ids: set[int]) -> None:
    table.deleted_ids |= row_ids
    table.row_ids -= row_ids


def write_between_boundaries(builder: ScriptBuilder, table: Table, *boundaries: Boundary) -> None:
    """A write in the middle of a step."""
    boundary = builder.rng.choice(boundaries or ("none", "commit", "commit", "sync"))
    builder.end_statement(boundary)
    write_row(builder, table)
    builder.end_statement(boundary)


def write_unobserved(builder: ScriptBuilder) -> None:
    """A write in a state that may stop a pipeline which sees it in the catalog."""
    is_running = builder.environment.mode == "running"
    write_between_boundaries(builder, builder.table, "none", "none" if is_running else "commit")


def run_continuation(builder: ScriptBuilder) -> None:
    if possible := [continuation for continuation in builder.continuations if continuation.is_possible()]:
        continuation = builder.rng.choice(possible)
        builder.continuations.remove(continuation)
        continuation.action()


# Columns


def add_column(builder: ScriptBuilder) -> None:
    types = ["integer", "bigint", "numeric(12,2)", "varchar(40)", "text"]
    if builder.has_user_types:
        types += [ENUM_TYPE, f"{ENUM_TYPE}[]", DOMAIN_TYPE, COMPOSITE_TYPE]
    column = Column(builder.allocate_name("added"), builder.rng.choice(types))
    # A constant default is stored in the catalog; a volatile one rewrites the table.
    if column.type in ("integer", "bigint", "varchar(40)") and builder.rng.random() < 0.6:
        column.default = builder.rng.choice([builder.generate_value(column), "(random() * 1000)::integer"])
        column.is_not_null = builder.rng.random() < 0.5
    append_column(builder, column)
    builder.defer(lambda: remove_column(builder, column), lambda: can_drop_column(builder, column))


def append_column(builder: ScriptBuilder, column: Column) -> None:
    builder.alter_table(f"ADD COLUMN {column.format_definition()}")
    builder.table.columns.append(column)
    builder.last_column = column


def can_drop_column(builder: ScriptBuilder, column: Column) -> bool:
    return column in builder.table.get_columns("data") and column.name != MASKED_COLUMN


def remove_column(builder: ScriptBuilder, column: Column) -> None:
    builder.alter_table(f"DROP COLUMN {column.name}")
    builder.table.columns.remove(column)


def is_name_unused(builder: ScriptBuilder, name: str) -> bool:
    return all(column.name != name for column in builder.table.columns)


def drop_column(builder: ScriptBuilder) -> None:
    if columns := [column for column in builder.table.columns if can_drop_column(builder, column)]:
        column = builder.choose_column(columns)
        remove_column(builder, column)
        replacement = Column(column.name, builder.rng.choice([column.type, column.type, "varchar(40)"]))
        builder.defer(lambda: append_column(builder, replacement), lambda: is_name_unused(builder, column.name))


def set_column_name(builder: ScriptBuilder, column: Column, name: str) -> None:
    builder.alter_table(f"RENAME COLUMN {column.name} TO {name}")
    column.name = name


def rename_and_defer_undo(builder: ScriptBuilder, column: Column, name: str) -> None:
    old_name = column.name
    set_column_name(builder, column, name)
    builder.defer(
        lambda: set_column_name(builder, column, old_name),
        lambda: column in builder.table.columns and is_name_unused(builder, old_name),
    )


def rename_column(builder: ScriptBuilder) -> None:
    column = builder.choose_column(builder.table.get_columns("data"))
    rename_and_defer_undo(builder, column, builder.allocate_name("renamed"))


def replace_column(builder: ScriptBuilder) -> None:
    """Renames a column, and adds another under its old name."""
    column = builder.choose_column(builder.table.get_columns("data"))
    replacement = Column(column.name, builder.rng.choice([column.type, column.type, "bigint"]))
    set_column_name(builder, column, builder.allocate_name("replaced"))
    append_column(builder, replacement)


def swap_names(builder: ScriptBuilder, first: Column, second: Column) -> None:
    def emit_swap() -> None:
        first_name, second_name = first.name, second.name
        set_column_name(builder, first, "swapped")
        set_column_name(builder, second, first_name)
        set_column_name(builder, first, second_name)

    emit_swap()
    builder.defer(emit_swap, lambda: first in builder.table.columns and second in builder.table.columns)


def swap_column_names(builder: ScriptBuilder) -> None:
    columns = builder.table.get_columns("data")
    first = builder.choose_column(columns)
    others = [column for column in columns if column is not first]
    similar = [column for column in others if column.type == first.type]
    if others:
        swap_names(builder, first, builder.rng.choice(similar * 3 + others))


def rename_masked_column(builder: ScriptBuilder) -> None:
    # A new table is masked by column name alone, so a copy under another name would publish the values by design.
    if "has_new_table" in builder.history:
        return
    builder.history.add("has_renamed_masked_column")
    column = builder.choose_column(builder.table.get_columns("masked"))
    similar = [other for other in builder.table.get_columns("data") if other.type == column.type]
    if similar and builder.rng.random() < 0.3:
        swap_names(builder, column, similar[0])
    else:
        rename_and_defer_undo(builder, column, builder.allocate_name("renamed"))


def change_default(builder: ScriptBuilder) -> None:
    if columns := [column for column in builder.table.get_columns("data") if column.type in ("integer", "varchar(40)")]:
        column = builder.choose_column(columns)
        column.default = None if column.default else builder.generate_value(column)
        builder.alter_table(
            f"ALTER {column.name} {f'SET DEFAULT {column.default}' if column.default else 'DROP DEFAULT'}"
        )


def change_nullability(builder: ScriptBuilder) -> None:
    def toggle_not_null() -> None:
        if not column.is_not_null:
            value = builder.generate_value(column)
            builder.emit(f"UPDATE {builder.table} SET {column.name} = {value} WHERE {column.name} IS NULL")
        column.is_not_null = not column.is_not_null
        builder.alter_table(f"ALTER {column.name} {'SET' if column.is_not_null else 'DROP'} NOT NULL")

    def is_possible() -> bool:
        return column in builder.table.columns and builder.can_modify_rows(builder.table)

    column = builder.choose_column(builder.table.get_columns("data"))
    if is_possible():
        toggle_not_null()
        builder.defer(toggle_not_null, is_possible)


def set_column_type(builder: ScriptBuilder, column: Column, new_type: str, expression: str | None = None) -> None:
    drop_default = f"ALTER {column.name} DROP DEFAULT, " if column.default else ""
    using = f" USING {expression.format(column.name)}" if expression else ""
    builder.alter_table(f"{drop_default}ALTER {column.name} TYPE {new_type}{using}")
    column.type, column.default = new_type, None


def change_column_type(builder: ScriptBuilder) -> None:
    if columns := [column for column in builder.table.get_columns("data") if column.type in TYPE_CHANGES]:
        column = builder.choose_column(columns)
        old_type = column.type
        set_column_type(builder, column, *builder.rng.choice(TYPE_CHANGES[old_type]))
        builder.defer(
            lambda: set_column_type(builder, column, old_type),
            lambda: (
                column in builder.table.columns and any({old_type, column.type} <= types for types in REVERSIBLE_TYPES)
            ),
        )


# Enums and composite types


def set_enum_label(builder: ScriptBuilder, index: int, label: str) -> None:
    builder.emit(f"ALTER TYPE {ENUM_TYPE} RENAME VALUE '{builder.enum_labels[index]}' TO '{label}'")
    builder.enum_labels[index] = label


def prefer_column_of_type(builder: ScriptBuilder, type_prefix: str) -> None:
    if columns := [column for column in builder.table.columns if column.type.startswith(type_prefix)]:
        builder.choose_column(columns)


def rename_enum_label(builder: ScriptBuilder) -> None:
    if builder.has_user_types:
        index = builder.rng.randrange(len(builder.enum_labels))
        old_label = builder.enum_labels[index]
        set_enum_label(builder, index, builder.allocate_name("label"))
        prefer_column_of_type(builder, ENUM_TYPE)
        builder.defer(lambda: set_enum_label(builder, index, old_label), lambda: old_label not in builder.enum_labels)


def swap_enum_labels(builder: ScriptBuilder) -> None:
    def emit_swap() -> None:
        first, second = builder.enum_labels[:2]
        for index, label in [(0, "swapped"), (1, first), (0, second)]:
            set_enum_label(builder, index, label)

    if builder.has_user_types:
        emit_swap()
        prefer_column_of_type(builder, ENUM_TYPE)
        builder.defer(emit_swap)


def add_enum_label(builder: ScriptBuilder) -> None:
    columns = [column for column in builder.table.columns if column.type in (ENUM_TYPE, DOMAIN_TYPE)]
    if columns and builder.can_modify_rows(builder.table):
        index, label = len(builder.enum_labels), builder.allocate_name("label")
        builder.emit(f"ALTER TYPE {ENUM_TYPE} ADD VALUE '{label}'")
        builder.end_statement("commit")  # PostgreSQL rejects a label in the transaction that added it
        builder.enum_labels.append(label)
        builder.emit(f"UPDATE {builder.table} SET {builder.choose_column(columns).name} = '{label}'")
        builder.defer(lambda: set_enum_label(builder, index, builder.allocate_name("label")))


def alter_composite_type(builder: ScriptBuilder) -> None:
    def add_attribute() -> None:
        builder.emit(f"ALTER TYPE {COMPOSITE_TYPE} ADD ATTRIBUTE {name} integer")
        builder.attributes.append(name)

    def drop_attribute() -> None:
        builder.emit(f"ALTER TYPE {COMPOSITE_TYPE} DROP ATTRIBUTE {name}")
        builder.attributes.remove(name)

    if not builder.has_user_types:
        return
    prefer_column_of_type(builder, COMPOSITE_TYPE)
    if len(builder.attributes) > 1 and builder.rng.random() < 0.5:
        name = builder.attributes[-1]
        drop_attribute()
        builder.defer(add_attribute)
    else:
        name = builder.allocate_name("attribute")
        add_attribute()
        builder.defer(drop_attribute, lambda: name in builder.attributes[1:])


# Keys and replica identities


def has_stable_primary_key(builder: ScriptBuilder) -> bool:
    """The topic's key is the primary key, and no step that changes it is half done."""
    table = builder.table
    is_widening = len(table.get_columns("id")) > 1
    return table.key_constraint is not None and table.replica_identity in ("DEFAULT", "FULL") and not is_widening


def drop_primary_key(builder: ScriptBuilder) -> None:
    builder.alter_table(f"DROP CONSTRAINT {builder.table.key_constraint}")
    builder.table.key_constraint = None


def add_primary_key(builder: ScriptBuilder) -> None:
    table = builder.table
    table.key_constraint = builder.allocate_name("key")
    builder.alter_table(f"ADD CONSTRAINT {table.key_constraint} PRIMARY KEY ({table.format_key()})")


def recreate_primary_key(builder: ScriptBuilder) -> None:
    if has_stable_primary_key(builder):
        drop_primary_key(builder)
        builder.defer(lambda: add_primary_key(builder), is_required=True)


def add_key_column(builder: ScriptBuilder) -> None:
    def remove_key_column() -> None:
        table.key = table.key[:1]
        drop_primary_key(builder)
        add_primary_key(builder)

    def can_remove_key_column() -> bool:
        # A topic that was created with the wider key must keep all of its columns.
        has_other_topic = builder.history & {"has_new_table", "has_new_topic"}
        return has_stable_primary_key(builder) and not has_other_topic

    table = builder.table
    if has_stable_primary_key(builder) and len(table.key) == 1:
        table.key = table.key + table.get_columns("region")
        builder.defer(remove_key_column, can_remove_key_column)
        drop_primary_key(builder)
        if builder.rng.random() < 0.7:
            add_primary_key(builder)
        else:
            builder.defer(lambda: add_primary_key(builder), is_required=True)


def widen_key_in_place(builder: ScriptBuilder) -> None:
    table = builder.table
    if not table.partitions and table.key[0].type == "integer":
        set_column_type(builder, table.key[0], "bigint")


def widen_key_by_backfill(builder: ScriptBuilder) -> None:
    """Adds and backfills id_next, moves the name and the primary key to it in one transaction, and drops id_old."""
    table = builder.table
    if not has_stable_primary_key(builder) or table.partitions or "has_renamed_key" in builder.history:
        return
    old_column, new_column = table.key[0], Column("id_next", "bigint", "id")

    def move_key() -> None:
        set_column_name(builder, old_column, "id_old")
        set_column_name(builder, new_column, "id")
        drop_primary_key(builder)
        table.key = [new_column, *table.key[1:]]
        new_column.is_not_null = True
        add_primary_key(builder)
        builder.defer(lambda: remove_column(builder, old_column), is_required=True)

    append_column(builder, new_column)
    builder.end_statement(builder.rng.choice(("none", "commit")))
    builder.emit(f"UPDATE {table} SET id_next = id")
    builder.history.add("has_replaced_key")
    builder.defer(move_key, is_required=True)


def rename_key_column(builder: ScriptBuilder) -> None:
    # Across tables a key is matched by column name, so under another name it is a changed key.
    if not builder.history & {"has_new_table", "has_new_topic", "has_replaced_key"} and has_stable_primary_key(builder):
        builder.history.add("has_renamed_key")
        rename_and_defer_undo(builder, builder.table.key[0], builder.allocate_name("id_renamed"))


def change_replica_identity(builder: ScriptBuilder) -> None:
    def set_identity(identity: str) -> None:
        table.replica_identity = identity
        builder.apply_replica_identity(table, [table, *table.partitions.values()])

    table = builder.table
    if builder.has_required_continuation():
        return
    old_identity, old_key = table.replica_identity, table.key
    identities = ["DEFAULT", "FULL", "FULL", "NOTHING"] + ([] if table.partitions else ["INDEX"])
    set_identity(builder.rng.choice([identity for identity in identities if identity != old_identity]))
    if table.replica_identity == "NOTHING":
        builder.defer(lambda: set_identity(old_identity), is_required=True)
    else:
        builder.defer(
            lambda: set_identity(old_identity), lambda: table.key is old_key and not builder.has_required_continuation()
        )


# Tables and schemas


def set_table_name(builder: ScriptBuilder, relation: Relation, name: str) -> None:
    builder.emit(f"ALTER TABLE {relation} RENAME TO {name}")
    relation.name = name


def set_table_schema(builder: ScriptBuilder, relation: Relation, schema: Schema) -> None:
    if relation.schema is not schema:
        builder.emit(f"ALTER TABLE {relation} SET SCHEMA {schema.name}")
        relation.schema = schema


def reserve_new_topic(builder: ScriptBuilder) -> bool:
    if "has_renamed_key" in builder.history:
        return False
    builder.history.add("has_new_topic")
    return True


def reserve_new_table(builder: ScriptBuilder) -> bool:
    if builder.has_required_continuation() or builder.history & {"has_renamed_key", "has_renamed_masked_column"}:
        return False
    builder.history.add("has_new_table")
    return True


def rename_table(builder: ScriptBuilder) -> None:
    if reserve_new_topic(builder):
        table, old_name = builder.table, builder.table.name
        set_table_name(builder, table, builder.allocate_name("t"))
        builder.defer(lambda: set_table_name(builder, table, old_name), lambda: table.name != old_name)


def copy_definition(builder: ScriptBuilder, schema: Schema, prefix: str) -> Table:
    """A model of a table like the current one, in which columns may have other attribute numbers."""
    table = builder.table
    copies = {column: dataclasses.replace(column) for column in table.columns}
    columns = list(copies.values())[:: builder.rng.choice([1, -1])]
    key = [copies[column] for column in table.key]
    return Table(schema, builder.allocate_name(prefix), columns, key, table.replica_identity)


def swap_tables(builder: ScriptBuilder) -> None:
    def exchange_names(current: Table, replacement: Table) -> None:
        name, schema = current.name, current.schema
        set_table_name(builder, current, builder.allocate_name("old"))
        set_table_schema(builder, replacement, schema)
        set_table_name(builder, replacement, name)
        builder.table = replacement

    if not reserve_new_table(builder):
        return
    old = builder.table
    new = copy_definition(builder, builder.rng.choice([old.schema, builder.uncaptured_schema]), "new")
    builder.create_table(new, list(old.partitions))
    builder.publish_table(new)
    names = ", ".join(column.name for column in new.columns)
    omitted_id = min(old.row_ids, default=0)
    builder.emit(f"INSERT INTO {new} ({names}) SELECT {names} FROM {old} WHERE {old.key[0].name} <> {omitted_id}")
    new.row_ids = old.row_ids - {omitted_id}
    write_between_boundaries(builder, new)
    exchange_names(old, new)
    if builder.rng.random() < 0.5:
        builder.emit(f"DROP TABLE {old}")
    else:
        builder.defer(
            lambda: exchange_names(new, old),
            lambda: len(new.key) == len(old.key) and not builder.has_required_continuation(),
        )


def recreate_table(builder: ScriptBuilder) -> None:
    if reserve_new_table(builder):
        old = builder.table
        new = copy_definition(builder, old.schema, "new")
        new.name, new.deleted_ids = old.name, old.row_ids
        builder.emit(f"DROP TABLE {old}")
        builder.end_statement(builder.rng.choice(("none", "commit", "sync")))
        builder.create_table(new, list(old.partitions))
        builder.publish_table(new)
        builder.table = new


def move_table(builder: ScriptBuilder) -> None:
    table = builder.table
    if table.schema is builder.captured_schema and reserve_new_topic(builder):
        set_table_schema(builder, table, builder.uncaptured_schema)
        builder.defer(lambda: set_table_schema(builder, table, builder.captured_schema), is_required=True)


def rename_schema(builder: ScriptBuilder) -> None:
    def set_name(name: str) -> None:
        builder.emit(f"ALTER SCHEMA {schema.name} RENAME TO {name}")
        schema.name = name

    schema, old_name = builder.captured_schema, f"in_{SEQUENCE_TOKEN}"
    if schema.name == old_name and reserve_new_topic(builder):
        is_captured = builder.rng.random() < 0.3
        set_name(f"{'in' if is_captured else 'out'}_{SEQUENCE_TOKEN}_renamed")
        builder.defer(lambda: set_name(old_name), is_required=not is_captured)


def choose_relation(builder: ScriptBuilder) -> Relation:
    """The table, or one of its partitions."""
    return builder.rng.choice(list(builder.table.partitions.values()) or [builder.table])


def set_unlogged(builder: ScriptBuilder) -> None:
    if builder.table.partitions or not builder.table.is_listed:
        relation = choose_relation(builder)
        builder.emit(f"ALTER TABLE {relation} SET UNLOGGED")
        write_unobserved(builder)
        builder.emit(f"ALTER TABLE {relation} SET LOGGED")


def truncate_table(builder: ScriptBuilder) -> None:
    builder.emit(f"TRUNCATE {builder.table}")
    delete_ids(builder.table, set(builder.table.row_ids))


def vacuum_full(builder: ScriptBuilder) -> None:
    builder.end_statement("commit")
    builder.emit(f"VACUUM FULL {choose_relation(builder)}")
    builder.end_statement("commit")


# Partitions


def get_partition_ids(table: Table, index: int) -> set[int]:
    return {row_id for row_id in table.row_ids if row_id // PARTITION_SIZE == index}


def create_partition(builder: ScriptBuilder) -> None:
    if table := builder.table.partitions and builder.table:
        index = max(table.partitions) + 1
        builder.create_partition(table, index)
        if builder.rng.random() < 0.7:
            builder.insert_rows(table, [builder.allocate_id([index])])
            builder.defer(
                lambda: remove_partition(builder, index),
                lambda: index in table.partitions and len(table.partitions) > 1,
            )


def emit_attach(builder: ScriptBuilder, partition: Table, index: int) -> None:
    builder.alter_table(f"ATTACH PARTITION {partition} {format_bounds(index)}")
    builder.table.partitions[index] = partition
    builder.table.row_ids |= partition.row_ids


def attach_partition(builder: ScriptBuilder) -> None:
    if builder.table.partitions and reserve_new_table(builder):
        index = max(builder.table.partitions) + 1
        schema = builder.rng.choice([builder.table.schema, builder.uncaptured_schema])
        partition = copy_definition(builder, schema, "part")
        builder.create_table(partition, [])
        builder.insert_rows(partition, [builder.allocate_id([index]) for _ in range(2)])
        builder.end_statement(builder.rng.choice(("none", "commit", "sync")))
        emit_attach(builder, partition, index)


def remove_partition(builder: ScriptBuilder, index: int) -> None:
    """Drops the partition, or detaches it if the detached table would have a key and its mask."""
    table = builder.table
    partition = table.partitions.pop(index)
    delete_ids(table, get_partition_ids(table, index))
    if builder.rng.random() < 0.6 and reserve_new_table(builder):
        builder.alter_table(f"DETACH PARTITION {partition}")
    else:
        builder.emit(f"DROP TABLE {partition}")


def drop_or_detach_partition(builder: ScriptBuilder) -> None:
    if len(builder.table.partitions) > 1:
        remove_partition(builder, builder.rng.choice(list(builder.table.partitions)))


def reattach_partition(builder: ScriptBuilder) -> None:
    table = builder.table
    if table.partitions and reserve_new_table(builder):
        index, partition = builder.rng.choice(list(table.partitions.items()))
        detached = copy_definition(builder, partition.schema, "part")
        detached.name, detached.key_constraint = partition.name, table.key_constraint
        detached.row_ids, detached.deleted_ids = get_partition_ids(table, index), {builder.allocate_id([index])}
        table.row_ids -= detached.row_ids
        builder.alter_table(f"DETACH PARTITION {partition}")
        write_between_boundaries(builder, detached)
        emit_attach(builder, detached, index)


def truncate_partition(builder: ScriptBuilder) -> None:
    if builder.table.partitions:
        index, partition = builder.rng.choice(list(builder.table.partitions.items()))
        builder.emit(f"TRUNCATE {partition}")
        delete_ids(builder.table, get_partition_ids(builder.table, index))


def attach_to_parent(builder: ScriptBuilder) -> None:
    """Makes the table a partition of another, under whose name its changes are decoded, and detaches it again."""
    table = builder.table
    if not table.partitions and table.replica_identity != "INDEX" and reserve_new_table(builder):
        parent = Relation(builder.uncaptured_schema, builder.allocate_name("parent"))
        builder.emit(
            f"CREATE TABLE {parent} (LIKE {table}) PARTITION BY RANGE ({table.key[0].name})",
            f"ALTER TABLE {parent} ATTACH PARTITION {table} DEFAULT",
        )
        write_between_boundaries(builder, table)
        builder.emit(f"ALTER TABLE {parent} DETACH PARTITION {table}")


# Publications


def remove_from_publication(builder: ScriptBuilder) -> None:
    def alter_membership(action: str) -> None:
        member = f"TABLES IN SCHEMA {schema.name}" if builder.is_published_by_schema else f"TABLE {builder.table}"
        builder.emit(f"ALTER PUBLICATION {PUBLICATION} {action} {member}")
        builder.table.is_listed = builder.is_published_by_table and action == "ADD"
        builder.history ^= {"is_unpublished"}

    schema = builder.captured_schema
    if (builder.is_published_by_schema or builder.is_published_by_table) and "is_unpublished" not in builder.history:
        alter_membership("DROP")
        builder.defer(lambda: alter_membership("ADD"), is_required=True)


def alter_publication_options(builder: ScriptBuilder) -> None:
    """Affects every table of the batch, so it is confined to batches in which each sequence has this step."""
    if builder.environment.publication == "altered":
        option, value, original_value = builder.rng.choice(
            [
                ("publish", "'truncate'", "'insert, update, delete, truncate'"),
                ("publish_via_partition_root", "off", "on"),
            ]
        )
        builder.emit(f"ALTER PUBLICATION {PUBLICATION} SET ({option} = {value})")
        write_between_boundaries(builder, builder.table, "none")
        builder.emit(f"ALTER PUBLICATION {PUBLICATION} SET ({option} = {original_value})")


# The relative frequency of each step. Those that few tables admit have a higher weight.
DDL_WEIGHTS: dict[StepFunction, int] = {
    add_column: 6,
    drop_column: 3,
    rename_column: 4,
    replace_column: 2,
    swap_column_names: 3,
    rename_masked_column: 3,
    change_default: 2,
    change_nullability: 2,
    change_column_type: 5,
    rename_enum_label: 5,
    swap_enum_labels: 3,
    add_enum_label: 4,
    alter_composite_type: 5,
    recreate_primary_key: 3,
    add_key_column: 3,
    widen_key_in_place: 1,
    widen_key_by_backfill: 4,
    rename_key_column: 2,
    change_replica_identity: 3,
    rename_table: 2,
    swap_tables: 3,
    recreate_table: 1,
    move_table: 2,
    rename_schema: 2,
    set_unlogged: 3,
    truncate_table: 2,
    vacuum_full: 2,
    create_partition: 8,
    attach_partition: 6,
    drop_or_detach_partition: 6,
    reattach_partition: 6,
    truncate_partition: 6,
    attach_to_parent: 2,
    remove_from_publication: 6,
}

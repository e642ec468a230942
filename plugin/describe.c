#include "describe.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_index.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "fields.h"

/* Empty unless the index tells every row from every other, at every moment. */
static cdc_column_list get_unique_columns(HeapTuple tuple, TupleDesc columns)
{
    Form_pg_index index = (Form_pg_index)GETSTRUCT(tuple);
    cdc_column_list key = {palloc(sizeof *key.numbers * INDEX_MAX_KEYS), 0};
    Bitmapset *listed = nullptr;

    if (!index->indisunique || !index->indimmediate || !index->indisvalid ||
        !heap_attisnull(tuple, Anum_pg_index_indpred, nullptr))
        return key;
    for (int i = 0; i < index->indnkeyatts; i++) {
        int number = index->indkey.values[i];

        if (number <= 0 || !cdc_is_not_null(columns, number - 1))
            return (cdc_column_list){};
        if (!bms_is_member(number, listed))
            key.numbers[key.count++] = (uint32_t)number;
        listed = bms_add_member(listed, number);
    }
    return key;
}

/* Reads pg_index, as opening an index would take a lock that DDL may hold. */
cdc_keys cdc_keys_of(Relation root)
{
    List *indexes = RelationGetIndexList(root);
    cdc_key_candidates candidates = {.replica_identity = root->rd_rel->relreplident,
                                     .is_partitioned = root->rd_rel->relkind == RELKIND_PARTITIONED_TABLE};
    cdc_keys keys = {.unique_keys = palloc(sizeof *keys.unique_keys * (size_t)list_length(indexes))};

    for (int i = 0; i < list_length(indexes); i++) {
        HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(list_nth_oid(indexes, i)));

        if (!HeapTupleIsValid(tuple))
            continue;
        Form_pg_index index = (Form_pg_index)GETSTRUCT(tuple);
        cdc_column_list columns = get_unique_columns(tuple, RelationGetDescr(root));

        if (columns.count > 0)
            keys.unique_keys[keys.unique_key_count++] = columns;
        if (index->indisprimary)
            candidates.primary_key = columns;
        if (index->indisreplident)
            candidates.identity_index = columns;
        ReleaseSysCache(tuple);
    }
    keys.key = cdc_choose_key(&candidates);
    return keys;
}

const char *cdc_schema_name(Relation relation)
{
    const char *name = get_namespace_name(RelationGetNamespace(relation));

    if (name == nullptr)
        elog(ERROR, "cache lookup failed for namespace %u", RelationGetNamespace(relation));
    return name;
}

static void put_unless_zero(cdc_buffer *out, uint32_t number, uint64_t value)
{
    if (value != 0)
        cdc_put_varint_field(out, number, value);
}

static void put_name(cdc_encoder *encoder, uint32_t number, const char *name)
{
    cdc_put_text(encoder, (cdc_place){number, CDC_FORM_PLAIN}, cdc_text_bytes(name));
}

static void put_numbers(cdc_buffer *out, uint32_t number, cdc_column_list columns)
{
    if (columns.count == 0)
        return;
    size_t start = cdc_open_field(out, number);

    for (size_t i = 0; i < columns.count; i++)
        cdc_put_varint(out, columns.numbers[i]);
    cdc_close_field(out, start);
}

static void put_column(cdc_encoder *encoder, const cdc_column_plan *column, Relation relation)
{
    cdc_buffer *out = encoder->out;
    size_t start = cdc_open_field(out, CDC_TABLE_COLUMNS);
    int64_t scale = column->value.scale;

    cdc_put_varint_field(out, CDC_COLUMN_NUMBER, column->place.number);
    put_name(encoder, CDC_COLUMN_NAME,
             NameStr(TupleDescAttr(RelationGetDescr(relation), column->attribute)->attname));
    cdc_put_varint_field(out, CDC_COLUMN_KIND, column->value.kind);
    put_unless_zero(out, CDC_COLUMN_NULLABLE, column->place.form == CDC_FORM_WRAPPED);
    put_unless_zero(out, CDC_COLUMN_SHAPE, column->is_array);
    put_unless_zero(out, CDC_COLUMN_PRECISION, column->value.precision);
    put_unless_zero(out, CDC_COLUMN_SCALE, (uint64_t)(scale < 0 ? -2 * scale - 1 : 2 * scale));
    cdc_put_varint_field(out, CDC_COLUMN_TYPE_OID, column->type_oid);
    cdc_close_field(out, start);
}

/* Always quotes, since quote_identifier follows a setting. */
static const char *sql_name(Relation relation)
{
    cdc_buffer name = {};

    cdc_buffer_append_quoted(&name, "\"", cdc_schema_name(relation));
    cdc_buffer_append_byte(&name, '.');
    cdc_buffer_append_quoted(&name, "\"", RelationGetRelationName(relation));
    return cdc_buffer_text(&name);
}

static cdc_column_list identity_of(const cdc_plan *plan, Relation relation)
{
    Bitmapset *reported = RelationGetIdentityKeyBitmap(relation);
    cdc_column_list identity = {palloc(sizeof *identity.numbers * (size_t)plan->column_count), 0};

    for (int i = 0; i < plan->column_count; i++) {
        const cdc_column_plan *column = &plan->columns[i];

        if (plan->identity_full ||
            bms_is_member(column->attribute + 1 - FirstLowInvalidHeapAttributeNumber, reported))
            identity.numbers[identity.count++] = column->place.number;
    }
    return identity;
}

cdc_bytes cdc_describe(const cdc_plan *plan, Relation relation, Relation root, const cdc_keys *keys,
                       cdc_charset *charset)
{
    cdc_buffer out = {};
    cdc_encoder encoder = {.out = &out, .charset = charset};

    cdc_put_varint_field(&out, CDC_TABLE_ID, plan->root);
    put_name(&encoder, CDC_TABLE_SCHEMA, cdc_schema_name(root));
    put_name(&encoder, CDC_TABLE_NAME, RelationGetRelationName(root));
    for (int i = 0; i < plan->column_count; i++)
        put_column(&encoder, &plan->columns[i], relation);
    put_numbers(&out, CDC_TABLE_KEY, keys->key);
    for (size_t i = 0; i < keys->unique_key_count; i++) {
        size_t start = cdc_open_field(&out, CDC_TABLE_UNIQUE_KEYS);

        put_numbers(&out, CDC_UNIQUE_KEY_COLUMNS, keys->unique_keys[i]);
        cdc_close_field(&out, start);
    }
    cdc_put_varint_field(&out, CDC_TABLE_STABLE_NUMBERS, 1);
    cdc_put_varint_field(&out, CDC_TABLE_RELATION, plan->relation);
    put_name(&encoder, CDC_TABLE_RELATION_SQL, sql_name(relation));
    put_numbers(&out, CDC_TABLE_IDENTITY, identity_of(plan, relation));
    put_unless_zero(&out, CDC_TABLE_IDENTITY_FULL, plan->identity_full);
    put_unless_zero(&out, CDC_TABLE_LAST_NUMBER, (uint64_t)RelationGetNumberOfAttributes(root));
    return cdc_buffer_bytes(&out);
}

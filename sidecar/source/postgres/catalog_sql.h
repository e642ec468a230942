/* catalog_sql.h - the queries behind catalog.c. Those that take $1, an array of OIDs, give the table's OID
 * first and are ordered by it. */
#ifndef CDC_PG_CATALOG_SQL_H
#define CDC_PG_CATALOG_SQL_H

#include "source/postgres/catalog.h"

/* clang-format off */
enum { TABLE_OID, TABLE_SCHEMA, TABLE_NAME, TABLE_SQL, TABLE_PARTITIONED, TABLE_EXTENSION, TABLE_LAST_NUMBER,
       TABLE_PRIMARY_KEY, TABLE_NAMING, TABLE_SIGNATURE, TABLE_REPLICA_IDENTITY };
static const char tables_sql[] =
    "SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname), c.relkind = 'p',"
    "  EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')"
    "    OR n.nspname = 'repack' AND EXISTS"
    "      (SELECT FROM pg_depend WHERE classid = 'pg_namespace'::regclass AND objid = n.oid AND deptype = 'e'),"
    "  c.relnatts, (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),"
    "  (SELECT xmin FROM pg_type WHERE oid = c.reltype), " CDC_PG_SIGNATURE("c.oid") ","
    "  c.relreplident"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= 16384"
    "  AND CASE WHEN $1::oid = 0 THEN NOT c.relispartition ELSE c.oid = $1::oid END"
    " ORDER BY c.oid";

/* Output functions that SQL can call on their type, though not on a domain over it. Not all can: refcursor's
 * takes text, and an extension's may be closed to the role. */
#define CALLABLE_PRINTERS \
    "'{enum_out,record_out,range_out,multirange_out,interval_out,timetz_out,cash_out,inet_out,cidr_out," \
    "macaddr_out,bit_out,varbit_out,xml_out,tsvectorout,point_out}'"

/* From a relation `col` of columns, follows domains to their base type and one array to its element. The
 * results of both queries that use it have the same members up to COLUMN_DELIMITER. */
#define BASE_TYPES_SQL \
    "walk (start, type, typmod, is_array, depth) AS (" \
    "  SELECT DISTINCT atttypid, atttypid, -1, false, 0 FROM col" \
    "  UNION ALL" \
    "  SELECT start, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END," \
    "    greatest(typmod, typtypmod), is_array OR typtype <> 'd', depth + 1" \
    "  FROM walk JOIN pg_type t ON t.oid = type" \
    "  WHERE typtype = 'd' OR (NOT is_array AND typoutput = 'array_out'::regproc)" \
    "), base AS MATERIALIZED (" \
    "  SELECT DISTINCT ON (start) walk.*, typdelim," \
    "    format_type(CASE WHEN is_array THEN start ELSE type END, -1) AS type_sql," \
    "    coalesce((SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator" \
    "              WHERE oprname = '=' AND oprleft = type AND oprright = type AND oprnamespace = typnamespace" \
    "                AND NOT is_array), '=') AS equals," \
    "    CASE WHEN is_array THEN 'array_out'" \
    "      WHEN depth = 0 AND typoutput::text = ANY (" CALLABLE_PRINTERS ") THEN typoutput::text END AS printer" \
    "  FROM walk JOIN pg_type t ON t.oid = type ORDER BY start, depth DESC" \
    ")"

/* See cdc_value_type_of. */
#define TYPE_MODIFIER_SQL \
    "CASE WHEN type = 'money'::regtype THEN scale(0::money::numeric) ELSE greatest(atttypmod, typmod) END"

enum { COLUMN_TYPE = 1, COLUMN_TYPMOD, COLUMN_ARRAY, COLUMN_DELIMITER, COLUMN_NUMBER, COLUMN_NAME, COLUMN_SQL,
       COLUMN_NULLABLE, COLUMN_FILLED, COLUMN_TYPE_SQL, COLUMN_EQUALS, COLUMN_GENERATED, COLUMN_VERSION,
       COLUMN_PRINTER };
/* Of a partitioned table, only the leaves remember a default that was dropped again. */
static const char columns_sql[] =
    "WITH RECURSIVE tree (root, member) AS ("
    "  SELECT oid, oid FROM pg_class WHERE oid = ANY ($1::oid[]) AND relkind = 'p'"
    "  UNION ALL SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member"
    "), col AS ("
    "  SELECT *, xmin AS version FROM pg_attribute"
    "  WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v'"
    "), " BASE_TYPES_SQL
    "SELECT attrelid, type, " TYPE_MODIFIER_SQL ", is_array, typdelim, attnum, attname, quote_ident(attname),"
    "  NOT attnotnull OR (attrelid, attnum) IN"
    "    (SELECT conrelid, conkey[1] FROM pg_constraint WHERE contype = 'n' AND NOT convalidated),"
    "  atthasmissing OR atthasdef OR attnotnull OR (attrelid, attname) IN"
    "    (SELECT root, l.attname FROM tree JOIN pg_attribute l ON l.attrelid = member WHERE l.atthasmissing),"
    "  type_sql, equals, attgenerated <> '', version, printer"
    " FROM col JOIN base ON start = atttypid ORDER BY attrelid, attnum";

/* $1 is an array of pairs of type and modifier. A type that is gone stands for itself. */
enum { GIVEN_ENUM = COLUMN_DELIMITER + 1, GIVEN_ALTERABLE };
static const char given_types_sql[] =
    "WITH RECURSIVE col AS ("
    "  SELECT n, ($1::int8[])[n][1]::oid AS atttypid, ($1::int8[])[n][2]::int AS atttypmod"
    "  FROM generate_subscripts($1::int8[], 1) AS n"
    "), " BASE_TYPES_SQL
    "SELECT n, coalesce(type, atttypid), " TYPE_MODIFIER_SQL ", is_array, coalesce(base.typdelim, ','),"
    "  typtype = 'e' AND NOT is_array, type >= 16384 AND (typtype <> 'b' OR typelem <> 0)"
    " FROM col LEFT JOIN base ON start = atttypid LEFT JOIN pg_type t ON t.oid = type ORDER BY n";

/* The tables of publication $1. The %s is the relation of its schemas, which came with version 15. */
enum { MEMBER_FILTERED = 1, MEMBER_SINCE, MEMBER_IMPLICIT, MEMBER_SCHEMA_ENTRY, MEMBER_TOAST, MEMBER_ALL_ACTIONS,
       MEMBER_VIA_ROOT, MEMBER_PUBLICATION };
#define MEMBERS_SQL \
    "SELECT c.oid, to_jsonb(r) ->> 'prqual' IS NOT NULL OR to_jsonb(r) ->> 'prattrs' IS NOT NULL," \
    "  concat(p.oid, ' ', p.xmin, ' ', r.oid), r.oid IS NULL, CASE WHEN r.oid IS NULL THEN s.oid END," \
    "  reltoastrelid, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot, quote_ident(pubname)" \
    " FROM pg_publication p CROSS JOIN pg_class c" \
    "  LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid" \
    "  LEFT JOIN %s AS s (oid, pnpubid, pnnspid) ON pnpubid = p.oid AND pnnspid = relnamespace" \
    " WHERE pubname = $1 AND c.relkind IN ('r', 'p') AND (puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL)" \
    " ORDER BY c.oid"
static const char no_member_schemas_sql[] = "(SELECT 0::oid, 0::oid, 0::oid)";

enum { INDEX_COLUMNS = 1, INDEX_PRIMARY, INDEX_IDENTITY };
static const char indexes_sql[] =
    "SELECT indrelid, array_to_string(indkey[0:indnkeyatts - 1], ' '), indisprimary,"
    "  indisreplident AND relreplident = 'i'"
    " FROM pg_index JOIN pg_class c ON c.oid = indrelid"
    " WHERE indrelid = ANY ($1::oid[]) AND indisunique AND indimmediate AND indisvalid AND indislive"
    "  AND indpred IS NULL AND indexprs IS NULL"
    " ORDER BY indrelid, indexrelid";

/* ATTACH PARTITION updates the partition's columns, while PARTITION OF writes them once, in the command that
 * writes its system columns. That tells a partition that may have brought rows from one born empty.
 * TRUNCATE gives the heap and then its TOAST table or first index consecutive filenodes. A rewrite never does:
 * the row types of its transient table take the OIDs after the heap's. SET TABLESPACE does, and can
 * follow a rewrite, so the filenodes prove nothing on a server that has a second tablespace for tables. */
enum { LEAF_OID = 1, LEAF_SQL, LEAF_FILENODE, LEAF_UNLOGGED, LEAF_FULL, LEAF_IDENTITY, LEAF_ATTACHMENT, LEAF_BORN,
       LEAF_TRUNCATED };
static const char leaves_sql[] =
    "WITH RECURSIVE tree (root, member, attachment, born) AS ("
    "  SELECT oid, oid, '', true FROM pg_class WHERE oid = ANY ($1::oid[])"
    "  UNION ALL"
    "  SELECT root, inhrelid, attachment || ' ' || i.xmin::text, born AND EXISTS ("
    "    SELECT FROM pg_attribute s JOIN pg_attribute u USING (attrelid)"
    "    WHERE attrelid = inhrelid AND s.attnum = -1 AND u.attnum > 0 AND NOT u.attislocal"
    "      AND u.xmin = s.xmin AND u.cmin = s.cmin)"
    "  FROM tree JOIN pg_inherits i ON inhparent = member JOIN pg_class c ON c.oid = inhrelid"
    "  WHERE relispartition AND NOT inhdetachpending"
    ")"
    "SELECT root, member, format('%s.%I', relnamespace::regnamespace, relname), relfilenode,"
    "  relpersistence = 'u', relreplident = 'f',"
    "  (SELECT string_agg(r.attnum::text, ' ' ORDER BY r.attnum)"
    "   FROM pg_index JOIN pg_attribute l ON l.attrelid = member AND l.attnum = ANY (indkey[0:indnkeyatts - 1])"
    "     JOIN pg_attribute r ON r.attrelid = root AND r.attname = l.attname"
    "   WHERE indrelid = member AND indimmediate AND indisvalid"
    "     AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END),"
    "  attachment, born, relfilenode <> member AND relfilenode::int8 + 1 IN ("
    "    SELECT relfilenode::int8 FROM pg_class WHERE oid = c.reltoastrelid UNION ALL"
    "    SELECT relfilenode::int8 FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = member)"
    "    AND NOT EXISTS (SELECT FROM pg_tablespace WHERE oid >= 16384)"
    " FROM tree JOIN pg_class c ON c.oid = member WHERE relkind = 'r' ORDER BY root, member";

/* The enum labels and composite layouts that the columns' text depends on, at any depth. */
enum { TYPE_PART = 1, TYPE_TEXT, TYPE_OF_TABLE, TYPE_ENUM, TYPE_LABEL };
static const char types_sql[] =
    "WITH RECURSIVE used AS ("
    "  SELECT DISTINCT attrelid, atttypid FROM pg_attribute"
    "  WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND atttypid >= 16384"
    "), reach (start, type) AS ("
    "  SELECT atttypid, atttypid FROM used"
    "  UNION"
    "  SELECT start, inner_type FROM reach JOIN pg_type t ON t.oid = type, LATERAL ("
    "    SELECT typbasetype UNION ALL SELECT typelem"
    "    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0"
    "    UNION ALL SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)) AS s (inner_type)"
    "  WHERE inner_type >= 16384"
    ")"
    "SELECT DISTINCT attrelid, part, text, of_table, enum, label FROM used JOIN reach ON start = atttypid, LATERAL ("
    "  SELECT oid, enumlabel || ' ' || xmin::text, false, enumtypid, enumlabel FROM pg_enum WHERE enumtypid = type"
    "  UNION ALL"
    "  SELECT type, string_agg(CASE WHEN attisdropped THEN -attnum ELSE attnum END::text, ' ' ORDER BY attnum),"
    "    (SELECT relkind <> 'c' FROM pg_class WHERE oid = typrelid), 0, NULL"
    "  FROM pg_type t JOIN pg_attribute a ON a.attrelid = typrelid AND a.attnum > 0"
    "  WHERE t.oid = type GROUP BY t.oid, typrelid) AS s (part, text, of_table, enum, label)"
    " ORDER BY attrelid, part";
/* clang-format on */

#endif

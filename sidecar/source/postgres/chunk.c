#include "source/postgres/chunk.h"

#include "base/memory.h"
#include "source/postgres/binary_row.h"

enum { CHUNK_LIMIT = 3 * 1024 * 1024 };

typedef struct {
    uint32_t row_size, caveats_size;
} row_header;

void cdc_pg_chunk_take_row(cdc_bytes *rows, cdc_bytes *row, cdc_bytes *caveats)
{
    row_header header;

    memcpy(&header, rows->data, sizeof header);
    *row = (cdc_bytes){rows->data + sizeof header, header.row_size};
    *caveats = (cdc_bytes){row->data + row->size, header.caveats_size};
    size_t size = sizeof header + row->size + caveats->size;
    *rows = (cdc_bytes){rows->data + size, rows->size - size};
}

static bool fail_malformed(cdc_pg_chunk *chunk)
{
    cdc_fail(&chunk->error, CDC_ERROR_FATAL, "COPY gave a row that does not have the columns asked for");
    return cdc_hint(&chunk->error, "Connect to PostgreSQL itself, with no proxy that rewrites results.");
}

/* A row is a 16-bit count of values. Each follows its 32-bit size, which is -1 for NULL. */
static bool encode_row(cdc_pg_text *text, const cdc_pg_plan *plan, cdc_bytes row, cdc_buffer *caveats,
                       cdc_pg_chunk *chunk)
{
    const uint8_t *next = row.data + 2, *end = row.data + row.size;
    size_t start = chunk->rows.size;
    row_header header = {};

    if (row.size < 2 || cdc_pg_binary_integer(row.data, 2) != (int64_t)plan->selected_count)
        return fail_malformed(chunk);
    cdc_buffer_append(&chunk->rows, &header, sizeof header);
    caveats->size = 0;
    for (size_t i = 0; i < plan->selected_count; i++) {
        if (end - next < 4)
            return fail_malformed(chunk);
        int64_t size = cdc_pg_binary_integer(next, 4);
        size_t at = plan->selected[i];

        next += 4;
        if (size == -1)
            continue;
        if (size < 0 || size > end - next)
            return fail_malformed(chunk);
        if (!cdc_pg_binary_encode(text, plan->table->entry.relation.table->columns[at],
                                  plan->table->columns[at].delimiter, (cdc_bytes){next, (size_t)size},
                                  &chunk->rows, caveats, &chunk->error))
            return false;
        next += size;
    }
    header = (row_header){(uint32_t)(chunk->rows.size - start - sizeof header), (uint32_t)caveats->size};
    memcpy(chunk->rows.data + start, &header, sizeof header);
    cdc_buffer_append(&chunk->rows, caveats->data, caveats->size);
    return true;
}

/* The row in one of COPY's messages, or nothing. The first starts with a header, and the last is a trailer.
 */
static cdc_bytes row_in(const char *data, size_t size)
{
    static const char header[19] = "PGCOPY\n\377\r\n", trailer[] = {'\377', '\377'};

    /* No row starts so: it would have 20,551 values. */
    if (size >= sizeof header && memcmp(data, header, sizeof header) == 0) {
        data += sizeof header;
        size -= sizeof header;
    }
    bool last = size == sizeof trailer && memcmp(data, trailer, sizeof trailer) == 0;

    return (cdc_bytes){(const uint8_t *)data, last ? 0 : size};
}

static cdc_pg_chunk_outcome failure(const cdc_pg_connection *sql, cdc_pg_chunk *chunk)
{
    if (cdc_pg_explain_denial(sql, chunk->leaf->sql, &chunk->error))
        return CDC_PG_CHUNK_FAILED;
    /* A name that is gone, or a standby's conflict with recovery. */
    return cdc_pg_failed_with(sql, "42") || cdc_pg_failed_with(sql, "3F") || cdc_pg_failed_with(sql, "40")
               ? CDC_PG_CHUNK_OUTDATED
               : CDC_PG_CHUNK_FAILED;
}

/* Starts the transaction with an empty read, which takes the lock and tells what the names now stand for. */
static cdc_pg_chunk_outcome begin(cdc_pg_connection *sql, const cdc_pg_plan *plan, cdc_pg_chunk *chunk)
{
    const cdc_table *table = plan->table->entry.relation.table;
    cdc_buffer query = {};

    cdc_buffer_append_text(&query, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ");
    if (plan->snapshot != nullptr)
        cdc_buffer_format(&query, "SET TRANSACTION SNAPSHOT '%s'; ", plan->snapshot);
    /* A sidecar that freezes or is cut off must not keep the lock from a migration. */
    cdc_buffer_append_text(
        &query, "SET LOCAL idle_in_transaction_session_timeout = 3000; SET LOCAL tcp_user_timeout = 5000; ");
    cdc_buffer_format(&query, "SET LOCAL enable_seqscan = off; SELECT ctid%s FROM ONLY %s LIMIT 0",
                      plan->names, chunk->leaf->sql);
    PGresult *probe = cdc_pg_query(sql, cdc_buffer_text(&query), nullptr, &chunk->error), *facts = nullptr;

    query.size = 0;
    cdc_buffer_format(
        &query, "SELECT pg_relation_filenode(%u::oid), " CDC_PG_SIGNATURE("%u::oid") ", " CDC_PG_FLUSHED_LSN,
        chunk->leaf->oid, (uint32_t)table->id);
    if (probe != nullptr)
        facts = cdc_pg_query(sql, cdc_buffer_text(&query), nullptr, &chunk->error);
    cdc_pg_chunk_outcome outcome = facts == nullptr ? failure(sql, chunk) : CDC_PG_CHUNK_READ;
    if (facts != nullptr) {
        bool same = PQftable(probe, 0) == chunk->leaf->oid &&
                    cdc_pg_number(facts, 0, 0) == chunk->leaf->filenode &&
                    strcmp(PQgetvalue(facts, 0, 1), plan->table->signature) == 0;

        for (size_t i = 0; i < plan->selected_count; i++) {
            const cdc_column *column = table->columns[plan->selected[i]];

            same &= plan->table->partitioned || PQftablecol(probe, (int)i + 1) == (int)column->number;
            /* The signature is from before any wait for the lock, and bytes do not tell their type. */
            same &= !cdc_pg_binary_is_native(column) || PQftype(probe, (int)i + 1) == column->type_oid;
        }
        outcome = same ? CDC_PG_CHUNK_READ : CDC_PG_CHUNK_OUTDATED;
        chunk->barrier = cdc_pg_barrier_at_flush(cdc_pg_lsn(PQgetvalue(facts, 0, 2)));
    }
    PQclear(probe);
    PQclear(facts);
    cdc_buffer_free(&query);
    return outcome;
}

static cdc_pg_chunk_outcome receive(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_pg_plan *plan,
                                    cdc_pg_chunk *chunk)
{
    cdc_pg_chunk_outcome outcome = CDC_PG_CHUNK_READ;
    cdc_buffer caveats = {};

    for (int size = 0; outcome == CDC_PG_CHUNK_READ && size >= 0;) {
        char *message = nullptr;

        size = PQgetCopyData(sql->raw, &message, true);
        cdc_bytes row = row_in(message, size > 0 ? (size_t)size : 0);

        if (row.size > 0 && chunk->rows.size > CHUNK_LIMIT)
            outcome = CDC_PG_CHUNK_TOO_LARGE;
        else if (row.size > 0 ? !encode_row(text, plan, row, &caveats, chunk)
                              : size == 0 && !cdc_pg_await(sql, &chunk->error))
            outcome = CDC_PG_CHUNK_FAILED;
        PQfreemem(message);
    }
    cdc_buffer_free(&caveats);
    return outcome;
}

static cdc_pg_chunk_outcome copy(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_pg_plan *plan,
                                 cdc_pg_chunk *chunk)
{
    /* The commit goes along, so that the lock is given up however slowly we read. */
    char *query =
        cdc_format("COPY (SELECT %s FROM ONLY %s WHERE ctid >= '(%u,%u)' AND ctid < '(%u,%u)')"
                   " TO STDOUT (FORMAT binary); COMMIT",
                   plan->select_list, chunk->leaf->sql, (unsigned)(chunk->from / CDC_PG_BLOCK_PLACES),
                   (unsigned)(chunk->from % CDC_PG_BLOCK_PLACES), (unsigned)(chunk->to / CDC_PG_BLOCK_PLACES),
                   (unsigned)(chunk->to % CDC_PG_BLOCK_PLACES));
    bool started = cdc_pg_command(sql, query, &chunk->error);

    free(query);
    if (!started)
        return failure(sql, chunk);
    cdc_pg_chunk_outcome outcome = receive(sql, text, plan, chunk);
    if (outcome != CDC_PG_CHUNK_READ)
        return outcome;
    PGresult *last = cdc_pg_last_result(sql, &chunk->error);
    outcome = last != nullptr ? CDC_PG_CHUNK_READ : failure(sql, chunk);
    PQclear(last);
    return outcome;
}

void cdc_pg_chunk_read(cdc_pg_connection *sql, cdc_pg_text *text, const cdc_pg_plan *plan,
                       cdc_pg_chunk *chunk)
{
    if (chunk->rows.capacity > 2 * (size_t)CHUNK_LIMIT)
        cdc_buffer_free(&chunk->rows);
    chunk->rows.size = 0;
    chunk->outcome = begin(sql, plan, chunk);
    if (chunk->outcome == CDC_PG_CHUNK_READ)
        chunk->outcome = copy(sql, text, plan, chunk);
}

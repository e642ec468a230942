/* drain.c - reads a replication slot up to a position, counts the rows and discards the bytes.
 *
 * usage: drain CONNINFO PLUGIN END_POSITION START_REPLICATION_COMMAND
 * Prints the seconds taken, the rows and the bytes. The server must have wal_sender_timeout off. */
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DATA_HEADER_SIZE = 25, KEEPALIVE_SIZE = 18 };

typedef size_t row_counter(const uint8_t *message, const uint8_t *end);

static uint64_t take_varint(const uint8_t **at, const uint8_t *end)
{
    uint64_t value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

/* A frame is a run of events, and an event that starts with field 2 is a change. */
static size_t count_cdcproto(const uint8_t *at, const uint8_t *end)
{
    size_t rows = 0;
    while (at < end) {
        take_varint(&at, end);
        uint64_t size = take_varint(&at, end);
        if (size > (uint64_t)(end - at))
            errx(1, "an event runs past the end of its frame");
        rows += size > 0 && *at >> 3 == 2;
        at += size;
    }
    return rows;
}

/* After the transaction and the time, only rows have field 3, the table. */
static size_t count_decoderbufs(const uint8_t *at, const uint8_t *end)
{
    for (int varints = 0; varints < 4; varints++)
        take_varint(&at, end);
    return at < end && *at >> 3 == 3;
}

static size_t count_pgoutput(const uint8_t *at, const uint8_t *end)
{
    return at < end && (*at == 'I' || *at == 'U' || *at == 'D');
}

static size_t count_wal2json(const uint8_t *at, const uint8_t *end)
{
    const ptrdiff_t before_letter = sizeof "{\"action\":\"" - 1;
    return end - at > before_letter && count_pgoutput(at + before_letter, end);
}

static row_counter *counter_for(const char *plugin)
{
    if (strcmp(plugin, "cdcproto") == 0)
        return count_cdcproto;
    if (strcmp(plugin, "decoderbufs") == 0)
        return count_decoderbufs;
    return strcmp(plugin, "wal2json") == 0 ? count_wal2json : count_pgoutput;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Sleeping on an empty socket, instead of blocking on it, spares the walsender a wake-up for each message.
 * That makes every plugin faster. */
static int next_message(PGconn *connection, char **message)
{
    struct pollfd socket = {.fd = PQsocket(connection), .events = POLLIN};
    for (;;) {
        int size = PQgetCopyData(connection, message, true);
        if (size > 0)
            return size;
        if (poll(&socket, 1, 0) == 0)
            nanosleep(&(struct timespec){.tv_nsec = 500000}, nullptr);
        if (size < 0 || !PQconsumeInput(connection))
            errx(1, "the stream ended: %s", PQresultErrorMessage(PQgetResult(connection)));
    }
}

static uint64_t keepalive_position(const char *message)
{
    uint64_t position;
    memcpy(&position, message + 1, sizeof position);
    return be64toh(position);
}

int main(int count, char **arguments)
{
    if (count != 5)
        errx(2, "usage: drain CONNINFO PLUGIN END_POSITION START_REPLICATION_COMMAND");
    row_counter *count_rows = counter_for(arguments[2]);
    uint64_t end = strtoull(arguments[3], nullptr, 10);
    PGconn *connection = PQconnectdb(arguments[1]);
    double start = now();
    PGresult *started = PQexec(connection, arguments[4]);
    if (PQresultStatus(started) != PGRES_COPY_BOTH)
        errx(1, "%s", PQerrorMessage(connection));
    PQclear(started);

    size_t rows = 0, bytes = 0;
    for (bool done = false; !done;) {
        char *message;
        int size = next_message(connection, &message);
        if (message[0] == 'w' && size >= DATA_HEADER_SIZE) {
            rows += count_rows((uint8_t *)message + DATA_HEADER_SIZE, (uint8_t *)message + size);
            bytes += size;
        } else if (message[0] == 'k' && size >= KEEPALIVE_SIZE) {
            done = keepalive_position(message) >= end;
        }
        PQfreemem(message);
    }
    printf("%f %zu %zu\n", now() - start, rows, bytes);
    PQfinish(connection);
    return 0;
}

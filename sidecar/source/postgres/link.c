#include "source/postgres/link.h"

#include <endian.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "calendar.h"
#include "source/postgres/frame.h"

enum {
    STATUS_INTERVAL_MS = 250,
    STALL_MS = 3000,
    INBOX_BYTES = 128 * 1024,
    DATA_HEADER = 25, /* 'w', two positions and the time */
    KEEPALIVE_SIZE = 18,
};

struct cdc_pg_link {
    const cdc_pg_server *server;
    int socket, backend;
    pthread_t keeper;
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t wake;
    cdc_pg_connection connection;
    uint64_t confirmed;
    int64_t read_at_ms;
    bool asking, closing;
};

static uint64_t read_be64(const char *data)
{
    uint64_t value;

    memcpy(&value, data, sizeof value);
    return be64toh(value);
}

static int64_t read_clock(const char *data)
{
    return (int64_t)(read_be64(data) + (uint64_t)CDC_MICROS_1970_TO_2000);
}

/* A failure shows in the next read. */
static void send_status(cdc_pg_link *link, uint64_t written, uint64_t flushed)
{
    uint64_t parts[] = {htobe64(written), htobe64(flushed), 0,
                        htobe64((uint64_t)(cdc_unix_micros() - CDC_MICROS_1970_TO_2000))};
    char message[1 + sizeof parts + 1] = {'r'};

    memcpy(message + 1, parts, sizeof parts);
    message[sizeof message - 1] = (char)link->asking;
    if (PQputCopyData(link->connection.raw, message, sizeof message) > 0) {
        link->asking = false;
        PQflush(link->connection.raw);
    }
}

static void *keep_alive(void *argument)
{
    cdc_pg_link *link = argument;
    int64_t probed_at = 0;

    pthread_mutex_lock(&link->lock);
    while (!link->closing) {
        int64_t now = cdc_now_ms();

        send_status(link, link->confirmed, link->confirmed);
        if (now - link->read_at_ms > STALL_MS && now - probed_at > STALL_MS) {
            probed_at = now;
            pthread_mutex_unlock(&link->lock);
            if (cdc_pg_server_stopping(link->server))
                shutdown(link->socket, SHUT_RDWR);
            pthread_mutex_lock(&link->lock);
            continue;
        }
        cdc_wait_ms(&link->wake, &link->lock, STATUS_INTERVAL_MS);
    }
    pthread_mutex_unlock(&link->lock);
    return nullptr;
}

cdc_pg_link *cdc_pg_link_open(const cdc_pg_server *server, cdc_pg_connection *connection)
{
    cdc_pg_link *link = cdc_allocate(1, sizeof *link);

    *link = (cdc_pg_link){.server = server,
                          /* Our own descriptor, since libpq closes its when the connection fails. */
                          .socket = dup(PQsocket(connection->raw)),
                          .backend = PQbackendPID(connection->raw),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .wake = PTHREAD_COND_INITIALIZER,
                          .connection = *connection,
                          .read_at_ms = cdc_now_ms()};
    connection->raw = nullptr;
    /* A blocking send would read all that the server has into memory. */
    PQsetnonblocking(link->connection.raw, true);
    if (pthread_create(&link->keeper, nullptr, keep_alive, link) != 0)
        abort();
    return link;
}

/* Closing a socket with unread data resets it, and the server could lose our last status. So say goodbye,
 * and read until it has hung up: then the slot is confirmed and free. */
static void hang_up(cdc_pg_link *link)
{
    char unread[16384];

    send_status(link, link->confirmed, link->confirmed);
    cdc_pg_disconnect(&link->connection);
    for (int64_t end = cdc_now_ms() + 2000; cdc_now_ms() < end;)
        if (poll(&(struct pollfd){link->socket, POLLIN, 0}, 1, 100) > 0 &&
            recv(link->socket, unread, sizeof unread, 0) <= 0)
            break;
    close(link->socket);
}

void cdc_pg_link_close(cdc_pg_link *link)
{
    if (link == nullptr)
        return;
    pthread_mutex_lock(&link->lock);
    link->closing = true;
    pthread_cond_signal(&link->wake);
    pthread_mutex_unlock(&link->lock);
    pthread_join(link->keeper, nullptr);
    hang_up(link);
    free(link);
}

static void take_keepalive(cdc_pg_link *link, const char *message, cdc_pg_inbox *inbox)
{
    uint64_t lsn = read_be64(message + 1);

    inbox->sent_at = read_clock(message + 9);
    if (lsn > inbox->idle_lsn)
        inbox->idle_lsn = lsn;
    /* A server that is shutting down asks until all it sent is flushed or, with no flush position, written.
     */
    if (message[KEEPALIVE_SIZE - 1] != 0)
        send_status(link, lsn, lsn == link->confirmed ? lsn : 0);
}

static bool stream_ended(cdc_pg_link *link, cdc_error *error)
{
    PGresult *result = PQisBusy(link->connection.raw) ? nullptr : PQgetResult(link->connection.raw);

    cdc_pg_fail(&link->connection, result, error);
    PQclear(result);
    /* A slot that was lost is explained as a gap at the next start. */
    if (cdc_pg_failed_with(&link->connection, "55") || cdc_pg_failed_with(&link->connection, "58"))
        error->class = CDC_ERROR_RETRY;
    return false;
}

static bool is_readable(const cdc_pg_link *link)
{
    return poll(&(struct pollfd){link->socket, POLLIN, 0}, 1, 0) > 0;
}

bool cdc_pg_link_receive(cdc_pg_link *link, cdc_pg_decoder *decode, void *context, cdc_pg_inbox *inbox,
                         cdc_error *error)
{
    bool ok = true;
    size_t received_bytes = 0, received_at_last_read = SIZE_MAX;

    pthread_mutex_lock(&link->lock);
    link->read_at_ms = cdc_now_ms();
    while (ok && received_bytes < INBOX_BYTES && inbox->frames.size < INBOX_BYTES) {
        char *message = nullptr;
        int size = PQgetCopyData(link->connection.raw, &message, true);

        /* libpq reads only what fits in its buffer, so one read need not empty the socket. */
        if (size == 0 && received_at_last_read != SIZE_MAX &&
            (received_bytes == received_at_last_read || !is_readable(link)))
            break;
        received_bytes += size > 0 ? (size_t)size : 0;
        if (size == 0) {
            received_at_last_read = received_bytes;
            ok = PQconsumeInput(link->connection.raw) || cdc_pg_fail(&link->connection, nullptr, error);
        } else if (size < 0) {
            ok = stream_ended(link, error);
        } else if (message[0] == 'w' && size >= DATA_HEADER) {
            inbox->sent_at = read_clock(message + 17);
            ok = decode(context, (cdc_bytes){(uint8_t *)message + DATA_HEADER, (size_t)size - DATA_HEADER},
                        &inbox->frames, error);
        } else if (message[0] == 'k' && size == KEEPALIVE_SIZE) {
            take_keepalive(link, message, inbox);
        } else {
            ok = cdc_pg_malformed(error, "a replication message is unknown");
        }
        PQfreemem(message);
    }
    inbox->is_full = received_bytes >= INBOX_BYTES || inbox->frames.size >= INBOX_BYTES;
    pthread_mutex_unlock(&link->lock);
    return ok;
}

bool cdc_pg_link_failed_with(const cdc_pg_link *link, const char *state_prefix)
{
    return cdc_pg_failed_with(&link->connection, state_prefix);
}

void cdc_pg_link_wait(cdc_pg_link *link, int other_fd, int wait_ms)
{
    struct pollfd inputs[] = {{link != nullptr ? link->socket : -1, POLLIN, 0}, {other_fd, POLLIN, 0}};

    poll(inputs, CDC_COUNT_OF(inputs), wait_ms);
}

void cdc_pg_link_ask(cdc_pg_link *link)
{
    pthread_mutex_lock(&link->lock);
    link->asking = true;
    send_status(link, link->confirmed, link->confirmed);
    pthread_mutex_unlock(&link->lock);
}

void cdc_pg_link_confirm(cdc_pg_link *link, uint64_t lsn)
{
    pthread_mutex_lock(&link->lock);
    if (lsn > link->confirmed)
        link->confirmed = lsn;
    pthread_mutex_unlock(&link->lock);
}

int cdc_pg_link_backend(const cdc_pg_link *link)
{
    return link->backend;
}

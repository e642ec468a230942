/* link.h - a replication connection that is streaming. A thread of its own keeps it alive while the
 * pipeline waits for Kafka, and hangs up if that would hold back the server's shutdown. */
#ifndef CDC_PG_LINK_H
#define CDC_PG_LINK_H

#include "source/postgres/connection.h"

typedef struct cdc_pg_link cdc_pg_link;

/* Appends the frames for one message of the output plugin. */
typedef bool cdc_pg_decoder(void *context, cdc_bytes message, cdc_buffer *frames, cdc_error *error);

typedef struct {
    cdc_buffer frames;
    uint64_t idle_lsn; /* every commit before it is in `frames` or came earlier */
    int64_t sent_at;   /* the server's clock at its latest message, in microseconds since 1970 */
    bool is_full;      /* the last receive stopped at its size limit, so more may be waiting */
} cdc_pg_inbox;

/* Takes over a connection on which START_REPLICATION succeeded. */
cdc_pg_link *cdc_pg_link_open(const cdc_pg_server *server, cdc_pg_connection *connection);
void cdc_pg_link_close(cdc_pg_link *link); /* accepts NULL */

/* Adds what has arrived, up to a bounded amount, without waiting. */
bool cdc_pg_link_receive(cdc_pg_link *link, cdc_pg_decoder *decode, void *context, cdc_pg_inbox *inbox,
                         cdc_error *error);
bool cdc_pg_link_failed_with(const cdc_pg_link *link, const char *state_prefix);
/* Waits for input on the link or on `other_fd`, which may be -1. */
void cdc_pg_link_wait(cdc_pg_link *link, int other_fd, int wait_ms);
/* Makes the server send a keepalive, and so a later `sent_at`. */
void cdc_pg_link_ask(cdc_pg_link *link);
void cdc_pg_link_confirm(cdc_pg_link *link, uint64_t lsn);
int cdc_pg_link_backend(const cdc_pg_link *link); /* the walsender's process id */

#endif

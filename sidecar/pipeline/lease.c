/* Renews the lease from a thread of its own, since the pipeline's thread can wait for minutes in one call. */
#include "pipeline/lease.h"

#include <sys/random.h>

#include "base/clock.h"
#include "base/memory.h"
#include "pipeline/lease_check.h"
#include "pipeline/state.h"

enum { RELEASE_TIMEOUT_MS = 2000 };

struct cdc_lease {
    const cdc_config *config;
    char *topic_name;
    cdc_client client;
    bool is_held, was_standby;
    pthread_t thread;
    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t changed;
    Cdcown__Lease record;
    bool is_stopping;
};

cdc_lease *cdc_lease_new(const cdc_config *config)
{
    cdc_lease *lease = cdc_allocate(1, sizeof *lease);

    *lease = (cdc_lease){.config = config,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER,
                         .record = CDCOWN__LEASE__INIT};
    if (getrandom(&lease->record.instance_id, sizeof lease->record.instance_id, 0) < 0)
        abort();
    return lease;
}

/* A failure is ignored: the session reports the outage, and the next renewal tries again. */
static void send_record(cdc_lease *lease)
{
    cdc_buffer value = {};

    lease->record.renewed_at = cdc_unix_micros();
    cdc_pack(&lease->record.base, &value);
    rd_kafka_producev(lease->client.handle, RD_KAFKA_V_TOPIC(lease->topic_name), RD_KAFKA_V_PARTITION(0),
                      RD_KAFKA_V_KEY(CDC_LEASE_KEY, strlen(CDC_LEASE_KEY)),
                      RD_KAFKA_V_VALUE(value.data, value.size), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                      RD_KAFKA_V_END);
    cdc_buffer_free(&value);
}

static void *renew_periodically(void *argument)
{
    cdc_lease *lease = argument;

    pthread_mutex_lock(&lease->lock);
    while (!lease->is_stopping) {
        send_record(lease);
        cdc_client_flush(&lease->client, 0);
        cdc_wait_ms(&lease->changed, &lease->lock, CDC_LEASE_RENEWAL_MS);
    }
    pthread_mutex_unlock(&lease->lock);
    return nullptr;
}

static bool start_renewals(cdc_lease *lease, cdc_error *error)
{
    /* clang-format off */
    const char *const fixed[] = {
        "enable.idempotence", "false", /* a record that times out must not make the producer unusable */
        "max.in.flight", "1",
        "linger.ms", "0",
        "message.timeout.ms", "5000",
        "delivery.report.only.error", "true",
        nullptr};
    /* clang-format on */

    if (!cdc_client_open(&lease->client, RD_KAFKA_PRODUCER, lease->config, (const char *[]){nullptr}, fixed,
                         error))
        return false;
    lease->is_stopping = false;
    if (pthread_create(&lease->thread, nullptr, renew_periodically, lease) != 0)
        abort();
    lease->is_held = true;
    return true;
}

static void stop_renewals(cdc_lease *lease, bool sends_release)
{
    if (!lease->is_held)
        return;
    pthread_mutex_lock(&lease->lock);
    lease->is_stopping = true;
    pthread_cond_signal(&lease->changed);
    pthread_mutex_unlock(&lease->lock);
    pthread_join(lease->thread, nullptr);
    if (sends_release) {
        lease->record.is_released = true;
        send_record(lease);
        cdc_client_flush(&lease->client, RELEASE_TIMEOUT_MS);
    }
    cdc_client_close(&lease->client);
    lease->is_held = false;
}

bool cdc_lease_acquire(cdc_lease *lease, cdc_sink *sink, const cdc_source *source, cdc_error *error)
{
    const cdc_lease_query query = {
        .source = source, .instance_id = lease->record.instance_id, .shares_slot = lease->was_standby};

    if (sink->kind == CDC_SINK_STDOUT)
        return true;
    if (!cdc_lease_check_conflicts(sink, &query, error)) {
        if (error->class != CDC_ERROR_RETRY)
            stop_renewals(lease, false);
        return false;
    }
    if (lease->topic_name == nullptr)
        lease->topic_name = cdc_copy_text(cdc_state_topic(sink)->name);
    pthread_mutex_lock(&lease->lock);
    cdc_store_text(&lease->record.origin, source->ops->origin(source->self));
    cdc_store_text(&lease->record.server_id, cdc_source_get_server_id(source));
    lease->record.is_connected = true;
    pthread_cond_signal(&lease->changed);
    pthread_mutex_unlock(&lease->lock);
    return lease->is_held || start_renewals(lease, error);
}

bool cdc_lease_is_held(const cdc_lease *lease)
{
    return lease->is_held;
}

void cdc_lease_mark_disconnected(cdc_lease *lease)
{
    pthread_mutex_lock(&lease->lock);
    lease->record.is_connected = false;
    pthread_mutex_unlock(&lease->lock);
}

void cdc_lease_enter_standby(cdc_lease *lease)
{
    stop_renewals(lease, false);
    lease->was_standby = true;
}

void cdc_lease_free(cdc_lease *lease)
{
    stop_renewals(lease, true);
    if (lease->record.origin != protobuf_c_empty_string) {
        free(lease->record.origin);
        free(lease->record.server_id);
    }
    free(lease->topic_name);
    free(lease);
}

#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "pipeline/lease_check.h"
#include "pipeline/topic_ownership.h"
#include "pipeline/view.h"
#include "sink/topics.h"

enum { RELEASE_TRIES = 10, RELEASE_PAUSE_MS = 50 };

static bool confirmed(const char *name, cdc_error *error)
{
    char answer[128] = "";

    if (!isatty(STDIN_FILENO)) {
        cdc_fail(error, CDC_ERROR_CONFIG, "drop needs a confirmation, and there is no terminal to ask on");
        return cdc_hint(error, "Pass --yes.");
    }
    (void)fprintf(stderr,
                  "This removes the slot and the state of pipeline %s; its tables' topics stay.\nType its "
                  "name to go on: ",
                  name);
    if (fgets(answer, sizeof answer, stdin) != nullptr)
        answer[strcspn(answer, "\r\n")] = 0;
    return strcmp(answer, name) == 0 || cdc_fail(error, CDC_ERROR_FATAL, "nothing was removed");
}

static bool drop_source(const cdc_source *source, cdc_error *error)
{
    cdc_source_status status = {};

    /* An instance that has just ended holds on for a moment. */
    for (int tries = 0; source->ops->status != nullptr && tries < RELEASE_TRIES; tries++) {
        if (!source->ops->status(source->self, &status, error))
            return false;
        if (!status.active)
            break;
        cdc_sleep_ms(RELEASE_PAUSE_MS);
    }
    if (status.active) {
        cdc_fail(error, CDC_ERROR_FATAL, "the pipeline is running");
        return cdc_hint(error, "Stop it, and its standbys, first.");
    }
    return source->ops->drop == nullptr || source->ops->drop(source->self, error);
}

/* With the state gone, only the claims show that the tables' topics are this pipeline's. */
static bool drop_state(cdc_view *view, cdc_error *error)
{
    const cdc_ownership_context context = {
        .sink = view->sink, .state = &view->state, .origin = view->source.ops->origin(view->source.self)};

    /* The fence ends a killed instance's transaction, which would delay the read. */
    cdc_sink *fencing_sink = view->config->kafka.delivery == CDC_EXACTLY_ONCE
                                 ? cdc_sink_open(view->config, CDC_SINK_TRANSACTIONAL, error)
                                 : nullptr;
    bool is_claimed = (fencing_sink == nullptr || cdc_sink_fence(fencing_sink, error)) &&
                      cdc_view_open_kafka(view, error) && cdc_claim_stored_topics(&context, error);

    cdc_sink_close(fencing_sink);
    /* State that cannot be read must still be removable. */
    return (is_claimed || error->class != CDC_ERROR_RETRY) &&
           cdc_topic_delete(view->sink, cdc_state_topic(view->sink), error);
}

static bool drop_pipeline(cdc_view *view, cdc_error *error)
{
    cdc_error kafka_error;
    bool has_conflict = false;
    const cdc_lease_query query = {
        .source = &view->source, .scope = CDC_LEASE_ANY_INSTANCE, .has_conflict = &has_conflict};

    if (view->config->kafka.brokers == nullptr)
        return drop_source(&view->source, error);
    view->sink = cdc_sink_open(view->config, CDC_SINK_PLAIN, &kafka_error);
    /* The slot goes first: it is what can fill a disk, and state with no slot is reported as a gap. */
    if (view->sink != nullptr && cdc_lease_check_conflicts(view->sink, &query, &kafka_error))
        return drop_source(&view->source, error) && drop_state(view, error);
    /* For that reason it is also dropped if Kafka is unavailable, or rejects the credentials. */
    if (has_conflict || cdc_stop_requested() || drop_source(&view->source, error))
        *error = kafka_error;
    return false;
}

int cdc_command_drop(const cdc_config *config, const cdc_arguments *arguments)
{
    cdc_view view = {.config = config};
    cdc_error error;
    bool ok = (arguments->yes || confirmed(config->name, &error)) &&
              cdc_source_open(&view.source, config, &error) && drop_pipeline(&view, &error);

    if (ok)
        printf("pipeline %s is dropped%s\n", config->name,
               view.sink != nullptr ? "" : "; with no brokers given, any state topic stays");
    cdc_view_close(&view);
    return ok ? 0 : cdc_exit_with(&error);
}

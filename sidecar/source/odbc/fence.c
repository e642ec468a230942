#include "source/odbc/fence.h"

#include <inttypes.h>
#include <pthread.h>
#include <time.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/log.h"
#include "source/odbc/sql.h"

enum {
    BLIND_DELAY_MS = 30000, /* where there is no fence and no source.delay_ms */
    WARN_EVERY_MS = 60000,
    CACHE_REST_MS = 110,
};

static bool has_fence(const cdc_odbc_dialect *dialect)
{
    return dialect->fence[0] != nullptr || dialect->one_writer;
}

/* The list comes from a cache that is renewed only when left alone, so all threads take turns. A list that
 * shows this very statement is fresh. */
static bool list_cached(cdc_odbc_link *link, const char *query, cdc_odbc_grid *grid, bool *fresh,
                        cdc_error *error)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    static int64_t last_read;
    cdc_pairs variables = {};

    pthread_mutex_lock(&turn);
    int64_t rest = last_read + CACHE_REST_MS - cdc_now_ms();
    if (rest > 0)
        cdc_sleep_ms(rest + cdc_unix_micros() % CACHE_REST_MS); /* out of step with other processes */
    cdc_odbc_define(&variables, "nonce", cdc_format("%" PRId64, cdc_unix_micros()));
    char *sql = cdc_odbc_expand(query, &variables);
    bool ok = cdc_odbc_execute(link, link->dialect->fence_proof, error) &&
              cdc_odbc_grid_query(link, sql, grid, error);

    last_read = cdc_now_ms();
    pthread_mutex_unlock(&turn);
    *fresh = cdc_odbc_grid_has(grid, "self");
    free(sql);
    cdc_pairs_free(&variables);
    return cdc_odbc_execute(link, "ROLLBACK", error) && ok;
}

static bool list(cdc_odbc_link *link, const char *query, cdc_odbc_grid *grid, bool *fresh, cdc_error *error)
{
    *fresh = true;
    return strstr(query, "{nonce}") != nullptr ? list_cached(link, query, grid, fresh, error)
                                               : cdc_odbc_grid_query(link, query, grid, error);
}

static bool any_awaited(const cdc_odbc_grid *awaited, const cdc_odbc_grid *now)
{
    for (size_t row = 0; row < now->rows; row++)
        if (strcmp(cdc_odbc_cell(now, row, 0), "self") != 0 &&
            cdc_odbc_grid_has(awaited, cdc_odbc_cell(now, row, 0)))
            return true;
    return false;
}

static bool try_write_lock(cdc_odbc_fence *fence, cdc_odbc_link *link, cdc_error *error)
{
    fence->raised = !fence->numbers_only;
    if (!fence->raised)
        return true;
    fence->raised =
        !(cdc_odbc_execute(link, "PRAGMA busy_timeout = 50", error) &&
          cdc_odbc_execute(link, "BEGIN IMMEDIATE", error) && cdc_odbc_execute(link, "ROLLBACK", error));
    bool locked_out = fence->raised && error->class == CDC_ERROR_RETRY;
    bool restored = cdc_odbc_execute(link, link->dialect->setup[0], error);

    cdc_odbc_finish(link);
    return restored && (!fence->raised || locked_out);
}

static bool try_stages(cdc_odbc_fence *fence, cdc_odbc_link *link, cdc_error *error)
{
    const cdc_odbc_dialect *dialect = link->dialect;

    if (dialect->one_writer)
        return try_write_lock(fence, link, error);
    for (; fence->stage < CDC_ODBC_FENCE_STAGES && dialect->fence[fence->stage] != nullptr; fence->stage++) {
        bool narrow = fence->stage == 0 && fence->numbers_only && dialect->writers != nullptr, fresh = false;
        cdc_odbc_grid now = {};
        bool ok = list(link, narrow ? dialect->writers : dialect->fence[fence->stage], &now, &fresh, error);
        bool waits = !ok || !fresh || any_awaited(fence->listed ? &fence->awaited : &now, &now);

        if (ok && fresh && !fence->listed) {
            cdc_odbc_grid_free(&fence->awaited);
            fence->awaited = now;
            fence->listed = true;
        } else {
            cdc_odbc_grid_free(&now);
        }
        if (waits)
            return ok;
        fence->listed = false;
    }
    fence->raised = false;
    return true;
}

void cdc_odbc_fence_raise(cdc_odbc_fence *fence, bool numbers_only)
{
    cdc_odbc_fence_free(fence);
    fence->raised = true;
    fence->numbers_only = numbers_only;
    fence->raised_at = cdc_now_ms();
}

static int64_t delay_of(const cdc_odbc_link *link, const cdc_config *config)
{
    return config->source.odbc.delay_ms > 0 || has_fence(link->dialect) ? config->source.odbc.delay_ms
                                                                        : BLIND_DELAY_MS;
}

static bool unavailable(const cdc_odbc_link *link, cdc_error *error)
{
    cdc_error cause = *error;

    cdc_fail(error, CDC_ERROR_FATAL,
             "cannot wait for open transactions, so a row that commits late could be lost");
    cdc_detail(error, "%s", cause.detail);
    return cdc_hint(error,
                    "%s, or accept the risk by setting source.delay_ms above your longest transaction.",
                    link->dialect->fence_grant);
}

bool cdc_odbc_fence_try(cdc_odbc_fence *fence, cdc_odbc_link *link, const cdc_config *config,
                        cdc_error *error)
{
    int64_t now = cdc_now_ms();

    if (now - fence->raised_at < delay_of(link, config))
        return true;
    if (!try_stages(fence, link, error)) {
        if (error->class != CDC_ERROR_TABLE)
            return false;
        if (config->source.odbc.delay_ms == 0)
            return unavailable(link, error);
        fence->raised = false;
    }
    if (fence->raised && now >= fence->log_at) {
        cdc_log(fence->log_at == 0 ? CDC_LOG_DEBUG : CDC_LOG_WARNING,
                "new rows have waited %" PRId64 " s for an older transaction to end",
                (now - fence->raised_at) / 1000);
        fence->log_at = now + WARN_EVERY_MS;
    }
    return true;
}

void cdc_odbc_fence_free(cdc_odbc_fence *fence)
{
    cdc_odbc_grid_free(&fence->awaited);
    *fence = (cdc_odbc_fence){};
}

static bool can_fence(cdc_odbc_link *link, bool numbers_only, cdc_error *error)
{
    cdc_odbc_fence fence = {.raised = true, .numbers_only = numbers_only};
    bool ok = !link->dialect->one_writer || try_write_lock(&fence, link, error), fresh = false;

    for (int stage = 0; ok && stage < CDC_ODBC_FENCE_STAGES && link->dialect->fence[stage] != nullptr;
         stage++)
        ok = list(link, link->dialect->fence[stage], &fence.awaited, &fresh, error);
    cdc_odbc_fence_free(&fence);
    return ok;
}

void cdc_odbc_fence_check(cdc_odbc_link *link, const cdc_config *config, bool numbers_only,
                          cdc_report *report)
{
    cdc_error error = {};
    cdc_odbc_grid flaws = {};
    bool fenced = has_fence(link->dialect) && can_fence(link, numbers_only, &error);

    if (!fenced && has_fence(link->dialect) &&
        (error.class != CDC_ERROR_TABLE || config->source.odbc.delay_ms == 0)) {
        if (error.class == CDC_ERROR_TABLE)
            unavailable(link, &error);
        cdc_report_error(report, &error);
        return;
    }
    if (!fenced) {
        cdc_error *text =
            cdc_report_add(report, CDC_FINDING_WARNING,
                           "a row that commits more than %" PRId64 " ms after it was written can be lost",
                           delay_of(link, config));

        cdc_detail(text, "The open transactions of %s cannot be listed.", link->dialect->name);
        cdc_hint(text, "Keep source.delay_ms above your longest transaction.");
        return;
    }
    if (link->dialect->fence_flaws != nullptr &&
        !cdc_odbc_grid_query(link, link->dialect->fence_flaws, &flaws, &error))
        cdc_report_error(report, &error);
    for (size_t row = 0; row < flaws.rows; row++)
        cdc_report_add(report, CDC_FINDING_WARNING, "a row that commits late can be lost: %s",
                       cdc_odbc_cell(&flaws, row, 0));
    if (flaws.rows == 0)
        cdc_report_add(report, CDC_FINDING_OK,
                       "new rows wait for older transactions, so none is lost to a late commit");
    cdc_odbc_grid_free(&flaws);
}

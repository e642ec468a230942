#include "ops/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "ops/log.h"

enum { BAR_MS = 100, LINE_MS = 5000, BAR_WIDTH = 24 };

static bool bar_is_shown;

void cdc_progress_show(const char *table, uint64_t rows, double fraction, int64_t *shown_at_ms)
{
    bool terminal = isatty(STDERR_FILENO);
    int filled = (int)(fraction * BAR_WIDTH);

    if (cdc_now_ms() - *shown_at_ms < (terminal ? BAR_MS : LINE_MS))
        return;
    *shown_at_ms = cdc_now_ms();
    bar_is_shown = terminal;
    if (!terminal) {
        cdc_log(CDC_LOG_INFO, "reading table %s: %" PRIu64 " rows, %.0f%%", table, rows, fraction * 100);
        return;
    }
    /* The cursor stays at the start of the line, so that a line of the log overwrites the bar. */
    (void)fprintf(stderr, "\033[K[%.*s%*s] %3.0f%% %" PRIu64 " rows\r", filled, "########################",
                  BAR_WIDTH - filled, "", fraction * 100, rows);
}

void cdc_progress_clear(void)
{
    if (bar_is_shown)
        (void)fputs("\033[K", stderr);
    bar_is_shown = false;
}

#include "ops/log.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/json_lossy.h"

static const char *const level_names[] = {"debug", "info", "warning", "error"};

/* Set before any other thread starts. */
static cdc_log_format log_format = CDC_LOG_TEXT;
static cdc_log_level least_level = CDC_LOG_INFO;

void cdc_log_configure(cdc_log_format format, cdc_log_level level)
{
    log_format = format;
    least_level = level;
}

static char *time_now(void)
{
    int64_t micros = cdc_unix_micros();
    time_t seconds = micros / 1000000;
    struct tm parts;
    char text[32];

    (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return cdc_format("%s.%03dZ", text, (int)(micros / 1000 % 1000));
}

/* Further lines are indented and control characters dropped, so a table's name cannot pose as an event. */
static void append_text_part(cdc_buffer *out, const char *label, const char *text)
{
    if (*text == 0)
        return;
    cdc_buffer_format(out, "%s: ", label);
    for (; *text != 0; text++) {
        if (*text == '\n')
            cdc_buffer_append_text(out, "\n    ");
        else
            cdc_buffer_append_byte(out, iscntrl((unsigned char)*text) ? ' ' : (uint8_t)*text);
    }
    cdc_buffer_append_byte(out, '\n');
}

static void append_json(cdc_buffer *out, const char *time, const char *level, const char *message,
                        const char *detail, const char *hint)
{
    json_t *event = json_pack(
        "{ss ss so so* so*}", "time", time, "level", level, "message", cdc_json_lossy(message), "detail",
        *detail != 0 ? cdc_json_lossy(detail) : nullptr, "hint", *hint != 0 ? cdc_json_lossy(hint) : nullptr);
    char *line = json_dumps(event, JSON_COMPACT);

    cdc_buffer_format(out, "%s\n", line);
    free(line);
    json_decref(event);
}

static void write_event(cdc_log_level level, const char *message, const char *detail, const char *hint)
{
    cdc_buffer out = {};
    char *time = time_now();

    if (log_format == CDC_LOG_JSON) {
        append_json(&out, time, level_names[level], message, detail, hint);
    } else {
        cdc_buffer_format(&out, "%s ", time);
        append_text_part(&out, level_names[level], message);
        append_text_part(&out, "  detail", detail);
        append_text_part(&out, "  hint", hint);
    }
    (void)fwrite(out.data, 1, out.size, stderr);
    cdc_buffer_free(&out);
    free(time);
}

void cdc_log(cdc_log_level level, const char *format, ...)
{
    char message[2048];
    va_list arguments;

    if (level < least_level)
        return;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_event(level, message, "", "");
}

void cdc_log_error(cdc_log_level level, const cdc_error *error)
{
    if (level >= least_level)
        write_event(level, error->message, error->detail, error->hint);
}

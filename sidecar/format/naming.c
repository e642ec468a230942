/* naming.c - the subjects and packages of a table's schemas. */
#include <ctype.h>
#include <xxhash.h>

#include "base/memory.h"
#include "format/opening.h"
#include "schema/names.h"

/* A name that any registry takes in a subject, and that no other table shares. */
static char *subject_part(cdc_opening *o, const char *name)
{
    char *part = cdc_arena_text(&o->scratch, cdc_text_bytes(name));

    for (char *at = part; *at != 0; at++)
        if ((unsigned char)*at >= 0x80 || (!isalnum((unsigned char)*at) && strchr("._-", *at) == nullptr))
            *at = '_';
    if (strcmp(part, name) == 0)
        return part;
    return cdc_arena_format(&o->scratch, "%s_%08x", part, (uint32_t)XXH3_64bits(name, strlen(name)));
}

static char *expand_subject(cdc_opening *o, const char *pattern)
{
    const char *const names[] = {"{topic}", "{name}", "{schema}", "{table}"};
    const char *const values[] = {o->topic, o->spec->pipeline, o->table->schema, o->table->name};
    cdc_buffer text = {};

    while (*pattern != 0) {
        size_t i = 0;

        while (i < CDC_COUNT_OF(names) && strncmp(pattern, names[i], strlen(names[i])) != 0)
            i++;
        if (i < CDC_COUNT_OF(names))
            cdc_buffer_append_text(&text, subject_part(o, values[i]));
        else
            cdc_buffer_append_byte(&text, (uint8_t)*pattern);
        pattern += i < CDC_COUNT_OF(names) ? strlen(names[i]) : 1;
    }
    char *subject = cdc_arena_text(&o->scratch, cdc_buffer_bytes(&text));
    cdc_buffer_free(&text);
    return subject;
}

char *cdc_opening_table_subject(cdc_opening *o, const char *suffix)
{
    return cdc_arena_format(&o->scratch, "%s-%s-%s", o->topic, subject_part(o, o->codec->envelope.table),
                            suffix);
}

char *cdc_opening_value_subject(cdc_opening *o, bool of_table)
{
    if (o->options->subject != nullptr && !o->spec->commits)
        return expand_subject(o, o->options->subject);
    return of_table && o->spec->shared_topic ? cdc_opening_table_subject(o, "value")
                                             : cdc_arena_format(&o->scratch, "%s-value", o->topic);
}

/* One part for schema and table, as `public` alone is a keyword in generated Java. */
char *cdc_opening_table_package(cdc_opening *o, const char *suffix)
{
    const char *pipeline = cdc_identifier(&o->scratch, o->spec->pipeline);
    const char *table = cdc_identifier(&o->scratch, o->codec->envelope.table);

    /* A part called google would hide the well-known types. */
    return cdc_arena_format(&o->scratch, "%s%s.%s%s%s", pipeline, strcmp(pipeline, "google") == 0 ? "_" : "",
                            table, strcmp(table, "google") == 0 ? "_" : "", suffix);
}

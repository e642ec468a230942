/* view.h - a look at a pipeline from outside, for the commands that do not run it. */
#ifndef CDC_VIEW_H
#define CDC_VIEW_H

#include "pipeline/route.h"
#include "source/source.h"

/* All zeros but for `config` is a view with nothing open yet. */
typedef struct {
    const cdc_config *config;
    cdc_source source;
    cdc_catalog catalog;
    cdc_sink *sink;         /* NULL with no brokers */
    cdc_registry *registry; /* NULL with no registry */
    cdc_state state;
} cdc_view;

bool cdc_view_open_source(cdc_view *view, cdc_error *error); /* and lists its tables */
bool cdc_view_open_kafka(cdc_view *view, cdc_error *error);  /* and loads the state */
bool cdc_view_open_registry(cdc_view *view, cdc_error *error);
void cdc_view_close(cdc_view *view);

/* Finds a captured table by schema.table, or by a bare name that only one has. */
const cdc_catalog_entry *cdc_view_find_table(const cdc_view *view, const char *name, cdc_error *error);

/* A table as `run` would set it up now. */
typedef struct {
    cdc_route route;
    cdc_stored *stored; /* owned by the view's state */
    cdc_codec *codec;   /* the caller closes it */
} cdc_table_view;

bool cdc_view_route(cdc_view *view, const cdc_relation *relation, cdc_table_view *table, cdc_error *error);
bool cdc_view_codec(cdc_view *view, const cdc_relation *relation, cdc_codec_mode mode, cdc_report *report,
                    cdc_table_view *table, cdc_error *error);

/* Fails, as `run` would, if the source cannot go on from the stored position. */
bool cdc_view_check_position(const cdc_view *view, cdc_error *error);

/* Asks the running pipeline to read these tables again. */
bool cdc_view_request_resync(cdc_view *view, cdc_strings tables, cdc_error *error);
bool cdc_has_joined(const cdc_state_table *table); /* and not left; accepts NULL */

/* Adds the tables that source.include selects and the publication lacks: those that the pipeline has
 * published, and those that source.include names without a wildcard. */
bool cdc_view_list_unpublished(cdc_view *view, cdc_strings *names, cdc_error *error);
bool cdc_fail_unpublished(const char *name, cdc_error *error); /* explains such a table */

#endif

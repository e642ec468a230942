#include "pipeline/view.h"

#include "base/memory.h"
#include "pipeline/masking.h"
#include "pipeline/lease.h"

bool cdc_view_open_source(cdc_view *view, cdc_error *error)
{
    return cdc_source_open(&view->source, view->config, error) &&
           view->source.ops->list(view->source.self, &view->catalog, error);
}

bool cdc_view_open_kafka(cdc_view *view, cdc_error *error)
{
    return (view->sink != nullptr ||
            (view->sink = cdc_sink_open(view->config, CDC_SINK_PLAIN, error)) != nullptr) &&
           cdc_state_load(&view->state, view->sink, error);
}

bool cdc_view_open_registry(cdc_view *view, cdc_error *error)
{
    return view->config->registry.url == nullptr ||
           (view->registry = cdc_registry_open(&view->config->registry, error)) != nullptr;
}

void cdc_view_close(cdc_view *view)
{
    cdc_state_free(&view->state);
    cdc_registry_close(view->registry);
    cdc_sink_close(view->sink);
    cdc_catalog_free(&view->catalog);
    cdc_source_close(&view->source);
}

const cdc_catalog_entry *cdc_view_find_table(const cdc_view *view, const char *name, cdc_error *error)
{
    const cdc_catalog_entry *bare = nullptr;
    size_t bare_count = 0;

    for (size_t i = 0; i < view->catalog.count; i++) {
        const cdc_catalog_entry *entry = &view->catalog.entries[i];

        if (strcmp(entry->relation.name, name) == 0)
            return entry;
        if (strcmp(entry->relation.table->name, name) == 0) {
            bare = entry;
            bare_count++;
        }
    }
    if (bare_count == 1)
        return bare;
    cdc_fail(error, CDC_ERROR_CONFIG,
             bare_count > 0 ? "several captured tables are called %s" : "no captured table is called %s",
             name);
    cdc_hint(
        error,
        "Write schema.table with no quotes; letter case counts. Check source.include and source.exclude.");
    return nullptr;
}

bool cdc_view_route(cdc_view *view, const cdc_relation *relation, cdc_table_view *table, cdc_error *error)
{
    cdc_stored *stored = cdc_state_add(&view->state, relation->name)->stored;

    *table = (cdc_table_view){.stored = stored};
    if (!cdc_route_plan(view->config, relation, stored->id == relation->table->id ? stored : nullptr,
                        &table->route, error))
        return false;
    if (cdc_route_name_topic(view->config, relation, &table->route, &view->state, stored))
        stored->partitions = 0;
    return true;
}

bool cdc_view_codec(cdc_view *view, const cdc_relation *relation, cdc_codec_mode mode, cdc_report *report,
                    cdc_table_view *table, cdc_error *error)
{
    cdc_codec_spec spec = {.mode = mode,
                           .origin = view->source.ops->origin(view->source.self),
                           .registry = view->registry,
                           .report = report};
    cdc_resolution columns = {};

    table->codec = nullptr;
    if (cdc_masking_resolve_view(view, relation, table->stored, &columns, error)) {
        spec.masks = columns.masks.data;
        table->codec =
            cdc_route_open_codec(view->config, relation, &table->route, table->stored, spec, error);
    }
    cdc_buffer_free(&columns.masks);
    return table->codec != nullptr;
}

bool cdc_view_check_position(const cdc_view *view, cdc_error *error)
{
    const cdc_source *source = &view->source;
    const Cdcstate__Position *stored = view->state.position;

    return stored == nullptr || source->ops->check_bookmark == nullptr ||
           source->ops->check_bookmark(source->self, cdc_stored_bytes(stored->bookmark), error);
}

bool cdc_view_request_resync(cdc_view *view, cdc_strings tables, cdc_error *error)
{
    if (view->state.position == nullptr) {
        cdc_fail(error, CDC_ERROR_FATAL, "pipeline %s has never run", view->config->name);
        return cdc_hint(error, "Start it with `cdcproto run`, which reads every table.");
    }
    if (!cdc_lease_check(view->sink, &view->source, CDC_LEASE_OTHER_SERVER, error))
        return false;
    for (size_t i = 0; i < tables.count; i++)
        if (!cdc_state_send_request(view->sink, view->state.topic, tables.items[i], error))
            return false;
    return cdc_sink_flush(view->sink, error);
}

bool cdc_has_joined(const cdc_state_table *table)
{
    return table != nullptr && table->stored != nullptr && !table->stored->absent;
}

static bool is_in_catalog(const cdc_catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (strcmp(catalog->entries[i].relation.name, name) == 0)
            return true;
    return false;
}

bool cdc_view_list_unpublished(cdc_view *view, cdc_strings *names, cdc_error *error)
{
    const cdc_strings *include = &view->config->source.include;
    cdc_config without_publication = *view->config;
    cdc_view selected = {.config = &without_publication};

    if (view->config->source.plugin != CDC_PLUGIN_PGOUTPUT || include->count == 0)
        return true;
    without_publication.source.plugin = CDC_PLUGIN_CDCPROTO;
    bool ok = cdc_view_open_source(&selected, error) &&
              (view->catalog.entries != nullptr ||
               view->source.ops->list(view->source.self, &view->catalog, error));
    for (size_t i = 0; ok && i < selected.catalog.count; i++) {
        const char *name = selected.catalog.entries[i].relation.name;

        if ((cdc_state_find(&view->state, name) != nullptr || cdc_strings_have(include, name)) &&
            !is_in_catalog(&view->catalog, name))
            cdc_strings_add(names, name);
    }
    cdc_view_close(&selected);
    return ok;
}

bool cdc_fail_unpublished(const char *name, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_FATAL, "table %s is in source.include, but not in the publication", name);
    return cdc_hint(error,
                    "`cdcproto check` prints the statement that adds it. Or add it to source.exclude.");
}

#include "schema/registry.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/memory.h"
#include "schema/http.h"

enum { ERROR_MODE_FORBIDS = 42205, FIRST_NOT_FOUND = 40401, LAST_NOT_FOUND = 40499 };

struct cdc_registry {
    cdc_registry_http *http;
    json_t *ids;       /* by subject and digest of text; 0 for a schema that is not there */
    json_t *schemas;   /* replies, by id */
    json_t *histories; /* by subject: a reply for each version, or null where it cannot be read */
    cdc_buffer path, key, versions;
};

cdc_registry *cdc_registry_open(const cdc_registry_options *options, cdc_error *error)
{
    cdc_registry_http *http = cdc_registry_http_open(options, error);

    if (http == nullptr)
        return nullptr;
    cdc_registry *registry = cdc_allocate(1, sizeof *registry);
    *registry = (cdc_registry){
        .http = http, .ids = json_object(), .schemas = json_object(), .histories = json_object()};
    return registry;
}

void cdc_registry_close(cdc_registry *registry)
{
    if (registry == nullptr)
        return;
    cdc_registry_http_close(registry->http);
    json_decref(registry->ids);
    json_decref(registry->schemas);
    json_decref(registry->histories);
    cdc_buffer_free(&registry->path);
    cdc_buffer_free(&registry->key);
    cdc_buffer_free(&registry->versions);
    free(registry);
}

static const char *path_of(cdc_registry *registry, const char *prefix, const char *subject,
                           const char *suffix)
{
    cdc_buffer *path = &registry->path;

    path->size = 0;
    cdc_buffer_append_text(path, prefix);
    for (const unsigned char *at = (const unsigned char *)subject; *at != 0; at++)
        cdc_buffer_format(path, isalnum(*at) || strchr("._-", *at) != nullptr ? "%c" : "%%%02X", *at);
    cdc_buffer_append_text(path, suffix);
    return cdc_buffer_text(path);
}

static const char *id_key(cdc_registry *registry, const char *subject, const char *text)
{
    XXH128_hash_t digest = XXH3_128bits(text, strlen(text));

    registry->key.size = 0;
    cdc_buffer_format(&registry->key, "%016" PRIx64 "%016" PRIx64 "%s", digest.high64, digest.low64, subject);
    return cdc_buffer_text(&registry->key);
}

static void remember_id(cdc_registry *registry, const char *subject, const cdc_registered *schema)
{
    json_object_set_new_nocheck(registry->ids, id_key(registry, subject, schema->text),
                                json_integer(schema->id));
}

static json_int_t integer_of(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static uint32_t id_of(const json_t *reply)
{
    json_int_t id = integer_of(reply, "id");

    return id > 0 && id <= INT32_MAX ? (uint32_t)id : 0;
}

static cdc_registered schema_of(const json_t *reply)
{
    const char *type = json_string_value(json_object_get(reply, "schemaType"));

    return (cdc_registered){.type = type != nullptr ? type : "AVRO",
                            .text = json_string_value(json_object_get(reply, "schema")),
                            .id = id_of(reply),
                            .deleted = json_is_true(json_object_get(reply, "deleted")),
                            .version = (uint32_t)integer_of(reply, "version"),
                            .references = json_string_value(json_object_get(reply, "references"))};
}

static bool fail_unexpected(const cdc_registry *registry, long status, cdc_error *error)
{
    cdc_fail(error, CDC_ERROR_FATAL, "%s does not answer as a schema registry does (HTTP %ld)",
             cdc_registry_http_url(registry->http), status);
    return cdc_hint(error, "Check registry.url. For Apicurio Registry it ends in /apis/ccompat/v7.");
}

static bool is_not_found(const cdc_registry_reply *reply)
{
    json_int_t code = integer_of(reply->body, "error_code");

    return reply->status == 404 && code >= FIRST_NOT_FOUND && code <= LAST_NOT_FOUND;
}

/* Sets *found to the reply, which the caller releases, or to NULL if the registry has no such thing. */
static bool get(cdc_registry *registry, const char *path, json_t **found, cdc_error *error)
{
    cdc_registry_reply reply;

    *found = nullptr;
    if (!cdc_registry_http_request(registry->http, path, nullptr, &reply, error))
        return false;
    if (reply.status == 200 && reply.body != nullptr) {
        *found = reply.body;
        return true;
    }
    bool absent = is_not_found(&reply);
    json_decref(reply.body);
    return absent || fail_unexpected(registry, reply.status, error);
}

static bool post(cdc_registry *registry, const char *path, const cdc_registered *schema,
                 cdc_registry_reply *reply, cdc_error *error)
{
    json_t *body = json_pack("{ssss}", "schemaType", schema->type, "schema", schema->text);

    if (body == nullptr) {
        cdc_fail(error, CDC_ERROR_TABLE, "a name in the schema is not valid UTF-8");
        return false;
    }
    if (schema->references != nullptr && schema->references[0] != 0)
        json_object_set_new(body, "references", json_loads(schema->references, 0, nullptr));
    bool answered = cdc_registry_http_request(registry->http, path, body, reply, error);
    json_decref(body);
    return answered;
}

void cdc_registry_check(cdc_registry *registry, cdc_report *report)
{
    json_t *types = nullptr;
    cdc_error error;

    /* Listing subjects could be slow, or forbidden to this account. */
    if (get(registry, "/schemas/types", &types, &error) &&
        (json_is_array(types) || fail_unexpected(registry, types != nullptr ? 200 : 404, &error)))
        cdc_report_add(report, CDC_FINDING_OK, "the schema registry at %s answers",
                       cdc_registry_http_url(registry->http));
    else
        cdc_report_error(report, &error);
    json_decref(types);
}

static bool fail_refused(const cdc_registry *registry, const char *subject, const cdc_registry_reply *reply,
                         cdc_error *error)
{
    if (reply->status != 409 && reply->status != 422 && reply->status != 413)
        return fail_unexpected(registry, reply->status, error);
    cdc_fail(error, CDC_ERROR_TABLE, "the schema registry refused a schema for subject \"%s\"", subject);
    cdc_detail(error, "%s", cdc_registry_reply_message(reply));
    if (integer_of(reply->body, "error_code") == ERROR_MODE_FORBIDS)
        return cdc_hint(error,
                        "The registry is read-only. Register what `cdcproto schema` prints, or let the "
                        "registry take writes, and start again.");
    return cdc_hint(error, "Set the subject's compatibility to BACKWARD or NONE, or give the table another "
                           "`subject`, and start again.");
}

bool cdc_registry_find(cdc_registry *registry, const char *subject, cdc_registered *schema, cdc_error *error)
{
    const json_t *known = json_object_get(registry->ids, id_key(registry, subject, schema->text));
    cdc_registry_reply reply;

    schema->id = (uint32_t)json_integer_value(known);
    if (known != nullptr)
        return true;
    if (!post(registry, path_of(registry, "/subjects/", subject, ""), schema, &reply, error))
        return false;
    schema->id = reply.status == 200 ? id_of(reply.body) : 0;
    bool answered = schema->id != 0 || is_not_found(&reply) || fail_refused(registry, subject, &reply, error);
    if (answered)
        remember_id(registry, subject, schema);
    json_decref(reply.body);
    return answered;
}

bool cdc_registry_fetch(cdc_registry *registry, uint32_t id, cdc_registered *schema, cdc_error *error)
{
    char path[32];

    (void)snprintf(path, sizeof path, "/schemas/ids/%" PRIu32, id);
    json_t *reply = json_object_get(registry->schemas, path);
    if (reply == nullptr) {
        if (id <= INT32_MAX && !get(registry, path, &reply, error))
            return false;
        json_object_set_new(registry->schemas, path, reply != nullptr ? reply : json_null());
    }
    *schema = schema_of(reply);
    schema->id = schema->text != nullptr ? id : 0;
    return true;
}

static bool is_listed(const json_t *numbers, json_int_t number)
{
    for (size_t i = 0; i < json_array_size(numbers); i++)
        if (json_integer_value(json_array_get(numbers, i)) == number)
            return true;
    return false;
}

/* Apicurio lists a soft-deleted version but does not show it. Its own API gives the id, which still resolves.
 */
static bool read_hidden_version(cdc_registry *registry, const char *subject, json_int_t number, json_t *reply,
                                cdc_error *error)
{
    cdc_registered schema = {};
    json_t *facts = nullptr;
    char suffix[64];

    (void)snprintf(suffix, sizeof suffix, "/versions/%lld/meta", (long long)number);
    if (strstr(cdc_registry_http_url(registry->http), "/apis/ccompat/") != nullptr &&
        !get(registry, path_of(registry, "/../../registry/v2/groups/default/artifacts/", subject, suffix),
             &facts, error))
        return error->class != CDC_ERROR_RETRY;

    uint32_t id = (uint32_t)integer_of(facts, "contentId");
    json_decref(facts);
    if (id != 0 && !cdc_registry_fetch(registry, id, &schema, error))
        return false;
    if (schema.id != 0)
        json_object_update_new(
            reply, json_pack("{sssssi}", "schemaType", schema.type, "schema", schema.text, "id", (int)id));
    return true;
}

/* Replaces the reply's list of references with its text, which a cdc_registered can borrow. */
static void serialize_references(json_t *reply)
{
    const json_t *references = json_object_get(reply, "references");
    char *text = json_array_size(references) > 0 ? json_dumps(references, JSON_COMPACT) : nullptr;

    json_object_set_new(reply, "references", json_string(text != nullptr ? text : ""));
    free(text);
}

static bool read_version(cdc_registry *registry, const char *subject, json_int_t number, bool deleted,
                         json_t *versions, cdc_error *error)
{
    char suffix[64];
    json_t *reply = nullptr;

    (void)snprintf(suffix, sizeof suffix, "/versions/%lld%s", (long long)number,
                   deleted ? "?deleted=true" : "");
    if (!get(registry, path_of(registry, "/subjects/", subject, suffix), &reply, error))
        return false;
    size_t place = json_array_size(versions);
    while (place > 0 && integer_of(json_array_get(versions, place - 1), "version") > number)
        place--;
    bool hidden = reply == nullptr;
    if (hidden)
        reply = json_object();
    json_object_set_new(reply, "version", json_integer(number));
    json_object_set_new(reply, "deleted", json_boolean(deleted));
    serialize_references(reply);
    json_array_insert_new(versions, place, reply);
    if (hidden)
        return read_hidden_version(registry, subject, number, reply, error);

    cdc_registered schema = schema_of(reply);
    if (schema.text != nullptr && !deleted)
        remember_id(registry, subject, &schema);
    return true;
}

static bool read_history(cdc_registry *registry, const char *subject, json_t *versions, cdc_error *error)
{
    json_t *all = nullptr, *visible = nullptr;
    bool read =
        get(registry, path_of(registry, "/subjects/", subject, "/versions?deleted=true"), &all, error) &&
        (all == nullptr ||
         get(registry, path_of(registry, "/subjects/", subject, "/versions"), &visible, error));

    for (size_t i = 0; read && i < json_array_size(all); i++) {
        json_int_t number = json_integer_value(json_array_get(all, i));

        read = read_version(registry, subject, number, !is_listed(visible, number), versions, error);
    }
    json_decref(all);
    json_decref(visible);
    return read;
}

bool cdc_registry_history(cdc_registry *registry, const char *subject, bool refresh, cdc_history *history,
                          cdc_error *error)
{
    json_t *versions = refresh ? nullptr : json_object_get(registry->histories, subject);

    *history = (cdc_history){.from_cache = versions != nullptr};
    if (versions == nullptr) {
        versions = json_array();
        if (!read_history(registry, subject, versions, error)) {
            json_decref(versions);
            return false;
        }
        json_object_set_new_nocheck(registry->histories, subject, versions);
    }
    registry->versions.size = 0;
    for (size_t i = 0; i < json_array_size(versions); i++) {
        cdc_registered version = schema_of(json_array_get(versions, i));

        history->ends_unreadable = version.text == nullptr || version.id == 0;
        if (!history->ends_unreadable) {
            cdc_buffer_append(&registry->versions, &version, sizeof version);
            history->count++;
        }
    }
    history->versions = (const void *)registry->versions.data;
    return true;
}

cdc_verdict cdc_registry_register(cdc_registry *registry, const char *subject, cdc_registered *schema,
                                  cdc_error *error)
{
    cdc_registry_reply reply;

    if (!post(registry, path_of(registry, "/subjects/", subject, "/versions"), schema, &reply, error))
        return CDC_VERDICT_FAILED;
    schema->id = reply.status == 200 ? id_of(reply.body) : 0;
    if (schema->id != 0) {
        remember_id(registry, subject, schema);
        json_object_del(registry->histories, subject);
    } else {
        fail_refused(registry, subject, &reply, error);
    }
    json_decref(reply.body);
    if (schema->id != 0)
        return CDC_VERDICT_ACCEPTED;
    return reply.status == 409 ? CDC_VERDICT_INCOMPATIBLE : CDC_VERDICT_FAILED;
}

cdc_verdict cdc_registry_test(cdc_registry *registry, const char *subject, const cdc_registered *schema,
                              cdc_error *error)
{
    const char *path =
        path_of(registry, "/compatibility/subjects/", subject, "/versions/latest?verbose=true");
    cdc_verdict verdict = CDC_VERDICT_ACCEPTED;
    cdc_registry_reply reply;

    if (!post(registry, path, schema, &reply, error))
        return CDC_VERDICT_FAILED;
    if (reply.status == 200 && json_is_false(json_object_get(reply.body, "is_compatible"))) {
        json_t *reason = json_array_get(json_object_get(reply.body, "messages"), 0);

        json_object_set(reply.body, "message",
                        reason != nullptr ? reason : json_object_get(reply.body, "reason"));
        reply.status = 409;
    }
    if (reply.status != 200 && !is_not_found(&reply)) {
        fail_refused(registry, subject, &reply, error);
        verdict = reply.status == 409 ? CDC_VERDICT_INCOMPATIBLE : CDC_VERDICT_FAILED;
    }
    json_decref(reply.body);
    return verdict;
}

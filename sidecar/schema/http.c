#include "schema/http.h"

#include <curl/curl.h>

#include "base/clock.h"
#include "base/memory.h"

enum { CONNECT_TIMEOUT_S = 5, REQUEST_TIMEOUT_S = 20, MAX_REPLY_BYTES = 16 << 20 };

struct cdc_registry_http {
    CURL *curl;
    struct curl_slist *headers;
    char *url; /* with no credentials and no final slash */
    cdc_buffer received;
};

static size_t receive(const char *data, size_t size, size_t count, void *context)
{
    cdc_buffer *received = context;

    if (received->size + size * count > MAX_REPLY_BYTES)
        return 0;
    cdc_buffer_append(received, data, size * count);
    return size * count;
}

/* Moves any credentials out of the URL, so that it can be shown. */
static bool take_url(cdc_registry_http *http, const char *text)
{
    CURLU *url = curl_url();
    char *scheme = nullptr, *user = nullptr, *password = nullptr, *clean = nullptr;

    if (curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK && strpbrk(text, "?#") == nullptr &&
        curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
        (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0)) {
        if (curl_url_get(url, CURLUPART_USER, &user, CURLU_URLDECODE) == CURLUE_OK)
            curl_easy_setopt(http->curl, CURLOPT_USERNAME, user);
        if (curl_url_get(url, CURLUPART_PASSWORD, &password, CURLU_URLDECODE) == CURLUE_OK)
            curl_easy_setopt(http->curl, CURLOPT_PASSWORD, password);
        curl_url_set(url, CURLUPART_USER, nullptr, 0);
        curl_url_set(url, CURLUPART_PASSWORD, nullptr, 0);
        /* An @ that is left ends a password that held a slash. */
        if (curl_url_get(url, CURLUPART_URL, &clean, 0) == CURLUE_OK && strchr(clean, '@') == nullptr) {
            size_t length = strlen(clean);

            while (clean[length - 1] == '/')
                length--;
            http->url = cdc_copy(clean, length);
        }
    }
    curl_free(scheme);
    curl_free(user);
    curl_free(password);
    curl_free(clean);
    curl_url_cleanup(url);
    return http->url != nullptr;
}

static bool add_header(cdc_registry_http *http, const char *name, const char *prefix, const char *value)
{
    char *line = cdc_format("%s: %s%s", name, prefix, value);
    bool one_line = strpbrk(line, "\r\n") == nullptr;

    if (one_line)
        http->headers = curl_slist_append(http->headers, line);
    free(line);
    return one_line;
}

static bool add_headers(cdc_registry_http *http, const cdc_registry_options *options)
{
    static const char media_type[] = "application/vnd.schemaregistry.v1+json";
    bool added = add_header(http, "Content-Type", "", media_type) &&
                 add_header(http, "Accept", media_type, ", application/json") &&
                 (options->token == nullptr || add_header(http, "Authorization", "Bearer ", options->token));

    for (size_t i = 0; added && i < options->headers.count; i++)
        added = add_header(http, options->headers.keys[i], "", options->headers.values[i]);
    http->headers = curl_slist_append(http->headers, "Expect:");
    return added;
}

static void set_if_given(CURL *curl, CURLoption option, const char *value)
{
    if (value != nullptr)
        curl_easy_setopt(curl, option, value);
}

static bool configure(cdc_registry_http *http, const cdc_registry_options *options, cdc_error *error)
{
    CURL *curl = http->curl;

    if (curl == nullptr)
        return cdc_fail(error, CDC_ERROR_FATAL, "could not start libcurl");
    if (options->url == nullptr || !take_url(http, options->url)) {
        cdc_fail(error, CDC_ERROR_CONFIG, "registry.url is not an http or https URL");
        return cdc_hint(error, "Write it as http://HOST:PORT, with the API's path if it has one. Put "
                               "credentials in registry.user and registry.password.");
    }
    if (!add_headers(http, options))
        return cdc_fail(error, CDC_ERROR_CONFIG,
                        "registry.token or one of registry.headers holds a line end");
    set_if_given(curl, CURLOPT_USERNAME, options->user);
    set_if_given(curl, CURLOPT_PASSWORD, options->password);
    set_if_given(curl, CURLOPT_CAINFO, options->ca_file);
    set_if_given(curl, CURLOPT_SSLCERT, options->certificate_file);
    set_if_given(curl, CURLOPT_SSLKEY, options->key_file);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, http->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "cdcproto/" CDC_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)REQUEST_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &http->received);
    return true;
}

cdc_registry_http *cdc_registry_http_open(const cdc_registry_options *options, cdc_error *error)
{
    cdc_registry_http *http = cdc_allocate(1, sizeof *http);

    http->curl = curl_easy_init();
    if (configure(http, options, error))
        return http;
    cdc_registry_http_close(http);
    return nullptr;
}

void cdc_registry_http_close(cdc_registry_http *http)
{
    if (http == nullptr)
        return;
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->headers);
    cdc_buffer_free(&http->received);
    free(http->url);
    free(http);
}

const char *cdc_registry_http_url(const cdc_registry_http *http)
{
    return http->url;
}

const char *cdc_registry_reply_message(const cdc_registry_reply *reply)
{
    const char *message = json_string_value(json_object_get(reply->body, "message"));

    return message != nullptr ? message : "It gave no reason.";
}

static bool fail_transfer(const cdc_registry_http *http, CURLcode code, const char *reason, cdc_error *error)
{
    bool certificates = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
                        code == CURLE_SSL_CERTPROBLEM || strstr(reason, "alert") != nullptr;

    cdc_fail(error, certificates ? CDC_ERROR_FATAL : CDC_ERROR_RETRY,
             "could not reach the schema registry at %s", http->url);
    cdc_detail(error, "%s", reason[0] != 0 ? reason : curl_easy_strerror(code));
    return cdc_hint(error, certificates
                               ? "Check registry.ca_file, registry.certificate_file and registry.key_file."
                               : "Check registry.url, and that the registry is running.");
}

static bool accept_status(const cdc_registry_http *http, const cdc_registry_reply *reply, cdc_error *error)
{
    if (reply->status == 401 || reply->status == 403) {
        cdc_fail(error, CDC_ERROR_FATAL, "the schema registry at %s refused access (HTTP %ld)", http->url,
                 reply->status);
        return cdc_hint(error,
                        "Set registry.user and registry.password, or registry.token, for an account that "
                        "may read and write the pipeline's subjects.");
    }
    if (reply->status == 408 || reply->status == 429 || reply->status >= 500) {
        cdc_fail(error, CDC_ERROR_RETRY, "the schema registry at %s is not serving requests (HTTP %ld)",
                 http->url, reply->status);
        return cdc_detail(error, "%s", cdc_registry_reply_message(reply));
    }
    return true;
}

static CURLcode perform(cdc_registry_http *http, const char *path, const json_t *body, char *reason)
{
    char *url = cdc_format("%s%s", http->url, path);
    char *text = body != nullptr ? json_dumps(body, JSON_COMPACT) : nullptr;

    http->received.size = 0;
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    curl_easy_setopt(http->curl, CURLOPT_ERRORBUFFER, reason);
    if (text != nullptr)
        curl_easy_setopt(http->curl, CURLOPT_COPYPOSTFIELDS, text);
    else
        curl_easy_setopt(http->curl, CURLOPT_HTTPGET, 1L);
    CURLcode code = curl_easy_perform(http->curl);
    curl_easy_setopt(http->curl, CURLOPT_ERRORBUFFER, (char *)nullptr);
    free(url);
    free(text);
    return code;
}

/* A registry that limits its rate would otherwise restart the pipeline every few tables. */
static bool wait_if_throttled(const cdc_registry_http *http, long status, int attempt)
{
    enum { ATTEMPTS = 4, LONGEST_WAIT_S = 3 };
    curl_off_t seconds = 0;

    if (status != 429 || attempt == ATTEMPTS)
        return false;
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &seconds);
    return seconds <= LONGEST_WAIT_S && cdc_sleep_ms(seconds > 0 ? seconds * 1000 : 250L * attempt);
}

bool cdc_registry_http_request(cdc_registry_http *http, const char *path, const json_t *body,
                               cdc_registry_reply *reply, cdc_error *error)
{
    int attempt = 1;

    *reply = (cdc_registry_reply){};
    do {
        char reason[CURL_ERROR_SIZE] = "";
        CURLcode code = perform(http, path, body, reason);

        if (code != CURLE_OK)
            return fail_transfer(http, code, reason, error);
        curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    } while (wait_if_throttled(http, reply->status, attempt++));

    reply->body = json_loads(cdc_buffer_text(&http->received), 0, nullptr);
    if (accept_status(http, reply, error))
        return true;
    json_decref(reply->body);
    reply->body = nullptr;
    return false;
}

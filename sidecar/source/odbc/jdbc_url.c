#include "source/odbc/jdbc_url.h"

#include <curl/curl.h>
#include <strings.h>

#include "base/memory.h"

/* The drivers' names are those that their Debian packages register. */
static const struct {
    const char *prefix, *driver;
} servers[] = {
    {"jdbc:postgresql://", "PostgreSQL Unicode"},
    {"jdbc:mariadb://", "MariaDB Unicode"},
    {"jdbc:mysql://", "MariaDB Unicode"},
};

static const struct {
    const char *driver, *jdbc, *odbc;
} parameters[] = {
    {nullptr, "user", "UID"},
    {nullptr, "password", "PWD"},
    {"PostgreSQL Unicode", "sslmode", "SSLmode"},
};

void cdc_odbc_put_attribute(cdc_buffer *out, const char *key, const char *value)
{
    size_t length = strlen(value);

    if (strpbrk(value, ";{}=+%") == nullptr &&
        (length == 0 || (value[0] != ' ' && value[length - 1] != ' '))) {
        cdc_buffer_format(out, "%s=%s;", key, value);
        return;
    }
    cdc_buffer_format(out, "%s={", key);
    for (; *value != 0; value++)
        cdc_buffer_append(out, *value == '}' ? "}}" : value, *value == '}' ? 2 : 1);
    cdc_buffer_append_text(out, "};");
}

static void put_part(cdc_buffer *out, const char *key, CURLU *url, CURLUPart part)
{
    char *value = nullptr;

    if (curl_url_get(url, part, &value, CURLU_URLDECODE) != CURLUE_OK)
        return;
    /* A path starts with a slash, and an IPv6 address is in brackets. */
    bool bracketed = part == CURLUPART_HOST && value[0] == '[';
    const char *bare = value + (bracketed || part == CURLUPART_PATH);

    if (bracketed)
        value[strcspn(value, "]")] = 0;
    if (*bare != 0)
        cdc_odbc_put_attribute(out, key, bare);
    curl_free(value);
}

static bool put_parameter(cdc_buffer *out, const char *driver, char *pair, cdc_buffer *why)
{
    const char *name = strsep(&pair, "=");

    for (size_t i = 0; pair != nullptr && i < CDC_COUNT_OF(parameters); i++) {
        if (strcasecmp(name, parameters[i].jdbc) != 0 ||
            (parameters[i].driver != nullptr && strcmp(parameters[i].driver, driver) != 0))
            continue;
        char *value = curl_easy_unescape(nullptr, pair, 0, nullptr);
        cdc_odbc_put_attribute(out, parameters[i].odbc, value);
        curl_free(value);
        return true;
    }
    cdc_buffer_format(why, "its parameter %s has no known ODBC form; put an odbc: connection string here",
                      name);
    return false;
}

static bool put_server(cdc_buffer *out, const char *driver, const char *text, cdc_buffer *why)
{
    CURLU *url = curl_url();
    char *query = nullptr;
    bool ok = curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;

    if (!ok)
        cdc_buffer_append_text(why, "it is not of the form //host:port/database");
    cdc_odbc_put_attribute(out, "Driver", driver);
    put_part(out, "Server", url, CURLUPART_HOST);
    put_part(out, "Port", url, CURLUPART_PORT);
    put_part(out, "Database", url, CURLUPART_PATH);
    put_part(out, "UID", url, CURLUPART_USER);
    put_part(out, "PWD", url, CURLUPART_PASSWORD);
    curl_url_get(url, CURLUPART_QUERY, &query, 0);
    for (char *rest = query; ok && rest != nullptr && *rest != 0;)
        ok = put_parameter(out, driver, strsep(&rest, "&"), why);
    curl_free(query);
    curl_url_cleanup(url);
    return ok;
}

bool cdc_jdbc_url_translate(const char *url, cdc_buffer *out, cdc_buffer *why)
{
    static const char sqlite[] = "jdbc:sqlite:";

    if (strncmp(url, "odbc:", strlen("odbc:")) == 0) {
        cdc_buffer_append_text(out, url);
        return true;
    }
    cdc_buffer_append_text(out, "odbc:");
    if (strncmp(url, sqlite, strlen(sqlite)) == 0 && strpbrk(url, "?;") == nullptr) {
        cdc_buffer_format(out, "Driver=SQLite3;Database=%s;", url + strlen(sqlite));
        return true;
    }
    for (size_t i = 0; i < CDC_COUNT_OF(servers); i++)
        if (strncmp(url, servers[i].prefix, strlen(servers[i].prefix)) == 0)
            return put_server(out, servers[i].driver, url + strlen("jdbc:"), why);
    cdc_buffer_append_text(why,
                           "only plain PostgreSQL, MariaDB, MySQL and SQLite URLs are translated; put an "
                           "odbc: connection string here");
    return false;
}

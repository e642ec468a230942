#include "source/postgres/tls.h"

#include <arpa/inet.h>
#include <openssl/x509.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

const char *cdc_pg_get_parameter(const PQconninfoOption *parameters, const char *keyword)
{
    for (; parameters != nullptr && parameters->keyword != nullptr; parameters++)
        if (strcmp(parameters->keyword, keyword) == 0 && parameters->val != nullptr)
            return parameters->val;
    return "";
}

static bool has_parameter(const PQconninfoOption *parameters, const char *keyword)
{
    return cdc_pg_get_parameter(parameters, keyword)[0] != 0;
}

/* libpq merges the URL, the service file and the environment only when it starts a connection. The invalid
 * protocol version makes it stop there, before it resolves a name or opens a socket. */
static PQconninfoOption *resolve_parameters(const char *url)
{
    PGconn *rejected = PQconnectStartParams((const char *[]){"dbname", "ssl_min_protocol_version", nullptr},
                                            (const char *[]){url, "invalid", nullptr}, true);
    PQconninfoOption *parameters = PQconninfo(rejected);

    PQfinish(rejected);
    return parameters;
}

/* libpq's default is "prefer", so that value in a service file cannot be distinguished from no value. */
static bool has_explicit_mode(const char *url, const PQconninfoOption *resolved)
{
    PQconninfoOption *in_url = PQconninfoParse(url, nullptr);
    const char *variable = getenv("PGSSLMODE");
    bool is_explicit = has_parameter(in_url, "sslmode") || (variable != nullptr && variable[0] != 0) ||
                       (has_parameter(resolved, "sslmode") &&
                        strcmp(cdc_pg_get_parameter(resolved, "sslmode"), "prefer") != 0);

    PQconninfoFree(in_url);
    return is_explicit;
}

static bool is_local_host(const char *host)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;

    if (inet_pton(AF_INET, host, &ipv4) == 1)
        return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &ipv6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&ipv6);
    return host[0] == '/' || host[0] == '@' || strcmp(host, "localhost") == 0;
}

/* `keyword` names a comma-separated list, in which an empty element is the default Unix socket. */
static bool are_hosts_local(const PQconninfoOption *parameters, const char *keyword)
{
    char *list = cdc_copy_text(cdc_pg_get_parameter(parameters, keyword)), *rest = nullptr;
    const char *host = strtok_r(list, ",", &rest);

    while (host != nullptr && is_local_host(host))
        host = strtok_r(nullptr, ",", &rest);
    bool all_local = host == nullptr;
    free(list);
    return all_local;
}

static const char *find_default_authorities(void)
{
    static const char debian[] = "/etc/ssl/certs/ca-certificates.crt";
    const char *home = getenv("HOME");
    const char *chosen = getenv(X509_get_default_cert_file_env());
    char *personal = cdc_format("%s/.postgresql/root.crt", home != nullptr ? home : "");
    bool libpq_has_some = access(personal, R_OK) == 0;

    free(personal);
    if (libpq_has_some)
        return nullptr;
    if (chosen != nullptr)
        return chosen;
    return access(debian, R_OK) == 0 ? debian : X509_get_default_cert_file();
}

cdc_pg_tls cdc_pg_get_tls_defaults(const char *url)
{
    PQconninfoOption *parameters = resolve_parameters(url);
    bool has_authorities = has_parameter(parameters, "sslrootcert");
    bool requires_tls = has_authorities || has_parameter(parameters, "sslcert") ||
                        !are_hosts_local(parameters, "host") || !are_hosts_local(parameters, "hostaddr");
    cdc_pg_tls tls = {};

    if (requires_tls && !has_explicit_mode(url, parameters))
        tls = (cdc_pg_tls){"verify-full", has_authorities ? nullptr : find_default_authorities()};
    PQconninfoFree(parameters);
    return tls;
}

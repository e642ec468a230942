#include "ops/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ops/health.h"
#include "ops/log.h"
#include "ops/metrics.h"
#include "ops/monitor.h"

enum { MAX_CONNECTIONS = 256, IDLE_SECONDS = 10 };

typedef struct {
    unsigned status;
    const char *type;
    cdc_buffer body;
} reply;

static reply reply_to(const cdc_config *config, const char *method, const char *path)
{
    reply out = {.status = MHD_HTTP_OK, .type = "text/plain; charset=utf-8"};

    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        out.status = MHD_HTTP_METHOD_NOT_ALLOWED;
        cdc_buffer_append_text(&out.body, "These pages are read-only.\n");
    } else if (strcmp(path, "/metrics") == 0) {
        out.type = "text/plain; version=0.0.4; charset=utf-8";
        cdc_metrics_write(config->name, &out.body);
    } else if (strcmp(path, "/healthz") == 0) {
        out.status = cdc_is_healthy(config, &out.body) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    } else if (strcmp(path, "/readyz") == 0) {
        out.status = cdc_is_ready(config, &out.body) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    } else if (strcmp(path, "/status") == 0) {
        out.type = "application/json";
        cdc_status_write(config, &out.body);
    } else {
        out.status = MHD_HTTP_NOT_FOUND;
        cdc_buffer_append_text(&out.body, "The pages are /metrics, /healthz, /readyz and /status.\n");
    }
    return out;
}

static enum MHD_Result on_request(void *config, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request)
{
    (void)version, (void)upload, (void)upload_size, (void)request;
    reply out = reply_to(config, method, path);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(out.body.size, out.body.data, MHD_RESPMEM_MUST_COPY);

    cdc_buffer_free(&out.body);
    if (response == nullptr)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, out.type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result queued = MHD_queue_response(connection, out.status, response);
    MHD_destroy_response(response);
    return queued;
}

static struct addrinfo *resolve(const char *listen, cdc_error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *colon = strrchr(listen, ':');
    struct addrinfo *address = nullptr;
    int failure = EAI_NONAME;

    if (colon != nullptr && colon > listen && colon[1] != 0 &&
        strtoul(colon + 1, nullptr, 10) <= UINT16_MAX) {
        size_t bracket = listen[0] == '[' && colon[-1] == ']';
        char *host = cdc_copy(listen + bracket, (size_t)(colon - listen) - 2 * bracket);

        failure = getaddrinfo(host, colon + 1, &hints, &address);
        free(host);
    }
    if (failure == 0)
        return address;
    cdc_fail(error, CDC_ERROR_CONFIG, "http.listen \"%s\" is not an address and a port", listen);
    cdc_hint(error, "Write 127.0.0.1:9187 for this machine alone, or 0.0.0.0:9187 or [::]:9187 for all.");
    return nullptr;
}

/* Returns a listening socket, or -1. */
static int open_socket(const char *where, cdc_error *error)
{
    struct addrinfo *address = resolve(where, error);
    const int on = 1;

    if (address == nullptr)
        return -1;
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener, address->ai_addr, address->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0) {
        cdc_fail(error, CDC_ERROR_FATAL, "could not listen on %s: %s", where, strerror(errno));
        cdc_hint(error, "Give http.listen an address of this machine, and a port that is free.");
        if (listener >= 0)
            close(listener);
        listener = -1;
    }
    freeaddrinfo(address);
    return listener;
}

cdc_server *cdc_server_start(const cdc_config *config, cdc_error *error)
{
    int listener = open_socket(config->http.listen, error);

    if (listener < 0)
        return nullptr;
    cdc_monitor.alive_at_ms = cdc_now_ms();
    cdc_server *server = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD, 0, nullptr, nullptr, on_request, (void *)config,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (server == nullptr)
        cdc_fail(error, CDC_ERROR_FATAL, "could not start the HTTP server on %s", config->http.listen);
    else
        cdc_log(CDC_LOG_INFO, "serving metrics and health on http://%s", config->http.listen);
    return server;
}

void cdc_server_stop(cdc_server *server)
{
    if (server != nullptr)
        MHD_stop_daemon(server);
}

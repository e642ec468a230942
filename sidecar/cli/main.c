#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/help.h"
#include "ops/server.h"
#include "ops/log.h"

static int show_help(const cdc_invocation *invocation)
{
    const cdc_strings *topics = &invocation->arguments.operands;
    cdc_error error;

    if (invocation->command != nullptr)
        cdc_help_command(invocation->command);
    else if (topics->count == 0)
        cdc_help_overview();
    else if (!cdc_help_topic(topics->items[0], &error))
        return cdc_exit_with(&error);
    return 0;
}

static int execute(const cdc_invocation *invocation, const cdc_config *config)
{
    cdc_server *server = nullptr;
    cdc_error error;

    cdc_log_configure(config->log.format, config->log.level);
    if (invocation->command->execute == cdc_command_run && config->http.listen != nullptr) {
        server = cdc_server_start(config, &error);
        if (server == nullptr)
            return cdc_exit_with(&error);
    }
    int code = invocation->command->execute(config, &invocation->arguments);
    cdc_server_stop(server);
    return code;
}

static int load_and_execute(cdc_invocation *invocation)
{
    const char *default_path = getenv("CDCPROTO_CONFIG");
    cdc_error error;

    if (invocation->inputs.path == nullptr && default_path != nullptr && *default_path != 0)
        invocation->inputs.path = default_path;
    invocation->inputs.environment = environ;

    cdc_config *config = cdc_config_load(&invocation->inputs, &error);
    int code = config != nullptr ? execute(invocation, config) : cdc_exit_with(&error);
    cdc_config_free(config);
    return code;
}

int main(int count, char **words)
{
    cdc_invocation invocation;
    cdc_error error;
    int code = 0;

    /* A closed socket or pipe is then an error to handle where it is written. */
    (void)signal(SIGPIPE, SIG_IGN);
    if (!cdc_arguments_parse(count, words, &invocation, &error))
        code = cdc_exit_with(&error);
    else if (invocation.version)
        puts("cdcproto " CDC_VERSION);
    else if (invocation.help)
        code = show_help(&invocation);
    else
        code = load_and_execute(&invocation);
    cdc_invocation_free(&invocation);

    if (fflush(stdout) != 0 && errno != EPIPE && code == 0) {
        cdc_fail(&error, CDC_ERROR_FATAL, "could not write the output: %s", strerror(errno));
        code = cdc_exit_with(&error);
    }
    return code;
}

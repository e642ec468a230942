#include "cli/commands.h"

#include "ops/log.h"

int cdc_exit_with(const cdc_error *error)
{
    cdc_log_error(CDC_LOG_ERROR, error);
    return error->class == CDC_ERROR_CONFIG ? 2 : 1;
}

#include "output.h"

#include "utils/guc.h"

#include "money.h"
#include "types.h"

/* The server shows DateStyle with a space that the pinned value lacks. */
static bool shows_as(const char *shown, const char *value)
{
    for (; *shown != '\0'; shown++) {
        if (*shown != ' ' && *shown != *value++)
            return false;
    }
    return *value == '\0';
}

/* Each transaction is decoded inside one that the server then aborts, which restores the setting. */
static void pin(const char *name, const char *value)
{
    if (!shows_as(GetConfigOption(name, false, false), value))
        set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, ERROR, false);
}

char *cdc_output_text(FmgrInfo *output, Datum value, bool *pinned)
{
    if (!*pinned) {
#define PIN(name, value) pin(name, value);
        CDC_PINNED_SETTINGS(PIN)
#undef PIN
        pin("lc_monetary", cdc_money_get_output_locale());
        *pinned = true;
    }
    return cdc_output_plain_text(output, value);
}

/* An error over a value would recur at every reconnect. Those that the value causes come from computing,
 * with no lock held, so they need no subtransaction; any other, such as a cancel, is passed on. */
char *cdc_output_plain_text(FmgrInfo *output, Datum value)
{
    MemoryContext caller = CurrentMemoryContext;
    char *volatile text = nullptr;

    PG_TRY();
    {
        text = OutputFunctionCall(output, value);
    }
    PG_CATCH();
    {
        int category = ERRCODE_TO_CATEGORY(geterrcode());

        if (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
            PG_RE_THROW();
        MemoryContextSwitchTo(caller);
        FlushErrorState();
    }
    PG_END_TRY();
    return text;
}

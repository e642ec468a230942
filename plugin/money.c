#include "money.h"

#include <locale.h>

#include "utils/guc.h"
#include "utils/memutils.h"

#include "types.h"

/* A process decodes one stream at a time. */
static int money_scale = CDC_DEFAULT_MONEY_SCALE;
static char *session_locale;

/* PGLC_localeconv would raise an error if the database's encoding lacks the currency symbol. */
static int read_fraction_digits(const char *name)
{
    locale_t locale = newlocale(LC_MONETARY_MASK, name, nullptr);

    if (locale == nullptr)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("could not load locale \"%s\" of lc_monetary: %m", name));
    locale_t previous = uselocale(locale);
    int digits = (unsigned char)localeconv()->frac_digits;

    uselocale(previous);
    freelocale(locale);
    return digits <= CDC_MAX_MONEY_SCALE ? digits : CDC_DEFAULT_MONEY_SCALE; /* as in cash_out */
}

void cdc_money_read_locale(void)
{
    char *name = MemoryContextStrdup(TopMemoryContext, GetConfigOption("lc_monetary", false, false));

    if (session_locale != nullptr)
        pfree(session_locale);
    session_locale = name;
    money_scale = read_fraction_digits(name);
}

int cdc_money_get_scale(void)
{
    return money_scale;
}

const char *cdc_money_get_output_locale(void)
{
    return money_scale == CDC_DEFAULT_MONEY_SCALE ? "C" : session_locale;
}

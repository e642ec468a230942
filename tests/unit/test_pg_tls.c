/* The default sslmode for each way of naming a host. No connection is opened. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "source/postgres/tls.h"

static void test_only_local_hosts_may_be_unencrypted(void **)
{
    static const struct {
        const char *url;
        bool is_verified;
    } cases[] = {
        {"postgresql:///shop", false},
        {"postgresql://localhost/shop", false},
        {"postgresql://127.0.0.2,[::1],[0:0:0:0:0:0:0:1]/shop", false},
        {"postgresql:///shop?host=/run/postgresql,,@abstract", false},
        {"postgresql:///shop?hostaddr=127.0.0.1", false},
        {"postgresql://db.example.com/shop", true},
        {"postgresql://127.0.0.1.example.com/shop", true},
        {"postgresql://[2001:db8::1]/shop", true},
        {"postgresql:///shop?host=/run/postgresql,db.example.com", true},
        {"postgresql:///shop?hostaddr=192.0.2.1", true},
        {"postgresql://localhost,localhost/shop?hostaddr=127.0.0.1,192.0.2.1", true},
        {"postgresql://db.example.com/shop?sslmode=prefer", false},
    };

    for (size_t i = 0; i < CDC_COUNT_OF(cases); i++)
        if ((cdc_pg_get_tls_defaults(cases[i].url).mode != nullptr) != cases[i].is_verified)
            fail_msg("wrong default sslmode for %s", cases[i].url);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_only_local_hosts_may_be_unencrypted)};

    clearenv();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

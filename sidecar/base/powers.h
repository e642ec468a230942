/* powers.h - the powers of ten that fit in 64 bits. */
#ifndef CDC_POWERS_H
#define CDC_POWERS_H

#include <stdint.h>

enum { CDC_MAX_POWER_OF_TEN = 19 };

static const uint64_t cdc_powers_of_ten[CDC_MAX_POWER_OF_TEN + 1] = {1U,
                                                                     10U,
                                                                     100U,
                                                                     1000U,
                                                                     10000U,
                                                                     100000U,
                                                                     1000000U,
                                                                     10000000U,
                                                                     100000000U,
                                                                     1000000000U,
                                                                     10000000000U,
                                                                     100000000000U,
                                                                     1000000000000U,
                                                                     10000000000000U,
                                                                     100000000000000U,
                                                                     1000000000000000U,
                                                                     10000000000000000U,
                                                                     100000000000000000U,
                                                                     1000000000000000000U,
                                                                     10000000000000000000U};

#endif

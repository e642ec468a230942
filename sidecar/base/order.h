/* order.h - a comparison for qsort and bsearch. */
#ifndef CDC_ORDER_H
#define CDC_ORDER_H

#include <stdint.h>

/* Of two uint64_t, or of two structures that each start with one. */
static inline int cdc_compare_uint64(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

#endif

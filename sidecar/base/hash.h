/* hash.h - uthash, and a way to empty its tables. */
#ifndef CDC_HASH_H
#define CDC_HASH_H

#include <uthash.h>

/* Empties the table, then runs the statement that follows with `item` at each former item, which the
 * statement may free. The handle must be named hh. */
#define CDC_HASH_DRAIN(item, head)                                                                           \
    for (typeof(head) item, rest_ = __extension__({                                                          \
                                typeof(head) all_ = (head);                                                  \
                                HASH_CLEAR(hh, head);                                                        \
                                all_;                                                                        \
                            });                                                                              \
         ((item) = rest_) != nullptr && (rest_ = (item)->hh.next, 1);)

#endif

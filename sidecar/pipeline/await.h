/* await.h - waits for a pipeline that runs in another process, by following its state. */
#ifndef CDC_AWAIT_H
#define CDC_AWAIT_H

#include "pipeline/view.h"

/* Waits while a running pipeline has a resync of that table to do. Clears *settled if one is still due. */
bool cdc_await_resync(cdc_view *view, const char *name, bool *settled, cdc_error *error);

/* Waits until it has delivered all that the source holds now. Sets *behind if it stops first, and *resyncing
 * if it is then reading that table again. */
bool cdc_await_delivery(cdc_view *view, const char *name, bool *behind, bool *resyncing, cdc_error *error);

#endif

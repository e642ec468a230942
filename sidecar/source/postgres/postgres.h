/* postgres.h - the adapter for postgresql:// URLs. */
#ifndef CDC_POSTGRES_H
#define CDC_POSTGRES_H

#include "source/source.h"

extern const cdc_source_ops cdc_postgres_source;

#endif

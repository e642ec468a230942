/* file.h - the source for record files that a COBOL copybook describes. */
#ifndef CDC_FILE_H
#define CDC_FILE_H

#include "source/source.h"

extern const cdc_source_ops cdc_file_source;

#endif

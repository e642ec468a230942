/* name_validation.h - finds the names in the settings that match nothing, since a typo there would publish
 * the column that it was meant to mask. A name is valid if it matches now, has ever matched, or is marked as
 * optional. */
#ifndef CDC_NAME_VALIDATION_H
#define CDC_NAME_VALIDATION_H

#include "base/report.h"
#include "transform/column_policy.h"

/* Adds a configuration problem for each invalid name in the lists of `section`, or with NULL of `defaults`.
 */
void cdc_validate_column_names(const cdc_policy *policy, const cdc_config *config, const char *section,
                               cdc_report *report);

#endif

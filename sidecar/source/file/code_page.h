/* code_page.h - turns the text of record fields, EBCDIC or not, into UTF-8. */
#ifndef CDC_CODE_PAGE_H
#define CDC_CODE_PAGE_H

#include "buffer.h"

typedef struct cdc_code_page cdc_code_page;

/* Takes an IBM number such as 37, 037, cp037 or IBM-1047, or any name that iconv knows. NULL if unknown. */
cdc_code_page *cdc_code_page_open(const char *name);
void cdc_code_page_close(cdc_code_page *page); /* accepts NULL */

/* The byte for the digit 0: F0 in EBCDIC, 30 in ASCII and its kin, and 0 if the page has no such byte. */
uint8_t cdc_code_page_zero(const cdc_code_page *page);

/* Appends the text. Returns false if some bytes had no meaning in the page, and became U+FFFD. */
bool cdc_code_page_convert(cdc_code_page *page, cdc_bytes text, cdc_buffer *out);

/* The reverse, for a few literals. Returns false if the page lacks one of the characters. */
bool cdc_code_page_encode(const cdc_code_page *page, const char *utf8, cdc_buffer *out);

#endif

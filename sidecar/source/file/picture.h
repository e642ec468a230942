/* picture.h - reads the character string of a PICTURE clause. */
#ifndef CDC_PICTURE_H
#define CDC_PICTURE_H

#include <stddef.h>

typedef enum {
    CDC_PICTURE_NONE,
    CDC_PICTURE_TEXT,
    CDC_PICTURE_NATIONAL,
    CDC_PICTURE_GRAPHIC,
    CDC_PICTURE_NUMERIC,
    CDC_PICTURE_EDITED, /* a number with signs or punctuation; one that reads as a date or a code is TEXT */
} cdc_picture_category;

typedef struct {
    cdc_picture_category category;
    size_t size; /* in bytes, if it is stored as characters */
    int digits;  /* not counting P */
    int scale;   /* negative for trailing P */
    bool is_signed;
    bool has_point;     /* the decimal point is stored */
    bool blank_is_zero; /* zero is stored as spaces */
} cdc_picture;

/* `text` is in upper case. Returns NULL, or what is wrong with it. */
const char *cdc_picture_parse(const char *text, cdc_picture *picture);

#endif

/* tokens.h - splits a copybook into words, literals and periods, leaving out comments and margins. */
#ifndef CDC_TOKENS_H
#define CDC_TOKENS_H

#include "base/error.h"
#include "buffer.h"

typedef enum {
    CDC_TOKEN_END,
    CDC_TOKEN_WORD, /* in upper case */
    CDC_TOKEN_TEXT, /* a literal, without its quotes */
    CDC_TOKEN_HEX,
    CDC_TOKEN_PERIOD,
} cdc_token_type;

typedef struct {
    cdc_token_type type;
    int line;
    const char *text;
} cdc_token;

typedef struct {
    cdc_token *items; /* the last is CDC_TOKEN_END */
    char *texts;
} cdc_tokens;

/* A fault in a copybook. */
typedef struct {
    int line;
    char cause[256];
} cdc_flaw;

/* Returns false, for use in a return statement. */
[[gnu::format(printf, 3, 4)]] bool cdc_flaw_at(cdc_flaw *flaw, int line, const char *format, ...);

/* With `columns`, the text is in reference format: code is in columns 8 to 72. Free the tokens either way. */
bool cdc_tokenize(cdc_bytes text, bool columns, cdc_tokens *tokens, cdc_flaw *flaw);
void cdc_tokens_free(cdc_tokens *tokens);

#endif

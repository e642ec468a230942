#include "config/spelling.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_WORD = 127 };

static int folded(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

const char *cdc_after_prefix(const char *text, const char *prefix)
{
    for (; *prefix != 0; text++, prefix++)
        if (folded(*text) != folded(*prefix))
            return nullptr;
    return text;
}

bool cdc_same_word(const char *text, const char *word)
{
    const char *rest = cdc_after_prefix(text, word);

    return rest != nullptr && *rest == 0;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

size_t cdc_edit_distance(const char *text, const char *word)
{
    size_t row[LONGEST_WORD + 1];
    size_t width = strnlen(word, LONGEST_WORD);

    for (size_t j = 0; j <= LONGEST_WORD; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST_WORD && text[i] != 0; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (folded(text[i]) != folded(word[j - 1]));

            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

int cdc_word_length(const char *text)
{
    int length = 0;

    while (length < LONGEST_WORD && text[length] != 0 && strchr(":=@ \n", text[length]) == nullptr)
        length++;
    return length;
}

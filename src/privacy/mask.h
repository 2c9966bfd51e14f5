// Replaces secrets with HT_MASK. Each function returns a copy for the caller to free, and masking twice changes no more
// than masking once. The input may be any bytes, and may have been cut anywhere. docs/privacy.md has an outline.
#pragma once

#include "base/bytes.h"

#define HT_MASK "***"

// For text in no known language: passwords in URLs, the values given to secret names, and tokens of known issuers.
char *ht_mask_text(const char *text);

enum ht_syntax { HT_SYNTAX_PYTHON, HT_SYNTAX_C };

// Code that names a secret loses all its string literals and comments. In other code they are masked as text.
char *ht_mask_code(const char *code, enum ht_syntax syntax);

// For a command line that is quoted as for a shell. Without `keeps_code`, all the text of `python -c` is masked.
char *ht_mask_command(const char *command, bool keeps_code);

// Whether a well-known program among these words is given a secret by one of its own options, as in mysql -pSECRET.
bool ht_has_secret_option(const char *command);

// The script that a command line gives to Python, or NULL.
char *ht_script_of_command(const char *command);

// Ends the text in `out`, and hands it over.
static inline char *ht_take_text(ht_buffer *out) {
    ht_vector_push(out, 0);
    return (char *)out->items;
}

static inline void ht_put_text(ht_buffer *out, const char *text) {
    ht_put_bytes(out, text, strlen(text));
}

static inline char *ht_copy_part(const char *text, size_t length) {
    return memcpy(ht_new(char, length + 1), text, length);
}

// The length of the name at `text`: an option, a variable or a header, with the dots of a qualified one.
size_t ht_name_length(const char *text);

// Whether `text` has a run of letters and digits as long and as mixed as those of generated keys.
bool ht_looks_random(const char *text, size_t length);

/* Where the comments are in JSON that may have some. json-c must not see them: it misses the end of
 * a block comment that has two stars before its slash, and reads on to the end of the next. */
#pragma once

#include "rules/base/str.h"

/* The string or comment that `text` begins with, or else its first byte. One that has no end takes
 * the rest. A line comment leaves out its line feed. `text` is not empty. */
struct str jsonc_piece(struct str text);

static inline bool jsonc_is_comment(struct str piece)
{
    return piece.len > 1 && piece.ptr[0] == '/';
}

/* Turns each comment into spaces, apart from its line feeds. False if the last has no end. */
bool jsonc_blank_comments(char *text, size_t len);

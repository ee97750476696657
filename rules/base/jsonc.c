#include "rules/base/jsonc.h"

struct str jsonc_piece(struct str text)
{
    if (str_starts_with(text, STR("//")))
        return str_take(text, str_find_char(text, '\n'));
    if (str_starts_with(text, STR("/*")))
        return str_take(text, str_find(str_skip(text, 2), STR("*/")) + strlen("/**/"));
    char quote = text.ptr[0];
    size_t len = 1;
    /* json-c takes single quotes too, unless it is strict. */
    while ((quote == '"' || quote == '\'') && len < text.len && text.ptr[len++] != quote)
        len += text.ptr[len - 1] == '\\';
    return str_take(text, len);
}

bool jsonc_blank_comments(char *text, size_t len)
{
    bool has_end = true;
    for (size_t at = 0; at < len;) {
        struct str piece = jsonc_piece((struct str){text + at, len - at});
        if (jsonc_is_comment(piece)) {
            has_end = piece.ptr[1] == '/' || str_ends_with(str_skip(piece, 2), STR("*/"));
            for (size_t i = at; i < at + piece.len; i++)
                text[i] = text[i] == '\n' ? '\n' : ' ';
        }
        at += piece.len;
    }
    return has_end;
}

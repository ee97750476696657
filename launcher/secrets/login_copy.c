#include "launcher/secrets/login_copy.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "certs/seal.h"
#include "launcher/secrets/masking.h"
#include "launcher/secrets/placeholders.h"
#include "launcher/secrets/secret_names.h"
#include "launcher/secrets/tokens.h"
#include "rules/base/ascii.h"
#include "rules/base/jsonc.h"
#include "rules/inject.h"
#include "rules/secret/jwt.h"

enum { KEY_MAX = 128, NAMES_MAX = 12, MIXED_MIN = 24, MIXED_SHARE = 6 };

/* In a login's file these keys are a token's too. */
static const char *const token_keys[] = {"access", "refresh", "bearer", "jwt"};

/* A key that ends in one of these has a value that may look random, and is no secret. */
static const char *const public_endings[] = {"id", "ids", "hash", "version", "model", "path"};

typedef const struct login_node *found_fields[LOGIN_FIELD_COUNT];

struct copy {
    const struct login *const *logins;
    size_t count;
    found_fields *found; /* For each login. */
    bool is_unknown;     /* No login finds a token, so one may be anywhere. */
    struct arena arena;
    struct buffer *out, *others;
    size_t other_count;
};

static bool repeats_token(const struct copy *copy, struct str value)
{
    for (size_t i = 0; i < copy->count; i++)
        for (size_t kind = 0; kind < LOGIN_TOKEN_COUNT; kind++) {
            struct str token = login_node_token(copy->found[i][kind]);
            struct str signature = jwt_signature(token);
            if (token.len && masking_holds(value, signature.len ? signature : token))
                return true;
        }
    return false;
}

static bool is_secret_anywhere(const struct copy *copy, struct str value)
{
    return repeats_token(copy, value) || tokens_in_value(value) || jwt_signature(value).len;
}

/* The node's key or its array's. */
static struct str key_words(const struct login_node *node, char words[SECRET_NAME_WORDS_SIZE])
{
    while (node->parent && node->parent->members.is_array)
        node = node->parent;
    return secret_name_words(node->member->name, words);
}

static bool is_token_key(const struct copy *copy, const struct login_node *node)
{
    bool is_one = false;
    for (size_t i = 0; i < COUNT_OF(token_keys); i++)
        is_one |= str_eq_nocase(node->member->name, str_from(token_keys[i]));
    for (size_t i = 0; i < copy->count; i++)
        for (size_t kind = 0; kind < LOGIN_TOKEN_COUNT; kind++)
            is_one |= login_text_matches(node, copy->logins[i]->fields[kind]);
    return is_one;
}

/* The - and _ of base64url cut one short token in ten into runs that do not look random. */
static bool is_mixed_case(struct str word)
{
    size_t upper = 0, lower = 0;
    for (size_t i = 0; i < word.len; i++) {
        upper += isupper((unsigned char)word.ptr[i]) != 0;
        lower += islower((unsigned char)word.ptr[i]) != 0;
    }
    return word.len >= MIXED_MIN && word.ptr[0] != '/' && ascii_is_word(word, "_-.+/=~") &&
           upper * MIXED_SHARE >= word.len && lower * MIXED_SHARE >= word.len;
}

/* A token may follow a prefix, or stand in JSON that is kept as a string. A URL's random part is
 * taken for an address. */
static bool has_random_word(const struct copy *copy, struct str value)
{
    while (value.len) {
        struct str word = str_until(value, " \t\r\n\"',:;|\\()[]{}");
        if (!str_starts_with(word, STR("//")) &&
            (tokens_looks_random(word) || (copy->is_unknown && is_mixed_case(word))))
            return true;
        value = str_skip(value, word.len + 1);
    }
    return false;
}

static bool looks_secret(const struct copy *copy, const struct login_node *node)
{
    char room[SECRET_NAME_WORDS_SIZE];
    struct str value = node->member->text, key = key_words(node, room);
    bool is_public = false;
    for (size_t i = 0; i < COUNT_OF(public_endings); i++)
        is_public |= str_ends_with_nocase(key, str_from(public_endings[i]));
    is_public &= !(copy->is_unknown && str_ends_with_nocase(key, STR("id")));
    if (!value.len || login_text_is_time(value))
        return false;
    return is_secret_anywhere(copy, value) || is_token_key(copy, node) ||
           tokens_in_variable(key, value) || (!is_public && has_random_word(copy, value));
}

bool login_copy_is_secret(const struct login *login, const struct login_node *node)
{
    found_fields none = {0};
    return looks_secret(&(struct copy){&login, 1, .found = &none}, node);
}

static bool comment_looks_secret(const struct copy *copy, struct str comment)
{
    bool is_secret = repeats_token(copy, comment) || tokens_present(TOKENS_SETTINGS, comment);
    for (struct str rest = str_skip(comment, 2); rest.len && !is_secret;) {
        struct str word = str_until(rest, " \t\r\n\"',*");
        is_secret = is_secret_anywhere(copy, word) || tokens_looks_random(word);
        rest = str_skip(rest, word.len + 1);
    }
    return is_secret;
}

/* False once enough have been named. */
static bool begin_name(struct copy *copy)
{
    if (copy->other_count && copy->other_count < NAMES_MAX)
        buffer_add(copy->others, STR(", "));
    return copy->other_count++ < NAMES_MAX;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by FIELDS_DEPTH_MAX. */
static void add_keys(struct copy *copy, const struct login_node *node)
{
    struct str key = node->member->name;
    if (node->parent) {
        add_keys(copy, node->parent);
        buffer_add_char(copy->others, '.');
    }
    bool is_shown = key.len && !is_secret_anywhere(copy, key) && !tokens_looks_random(key);
    buffer_add(copy->others, is_shown ? str_take(key, KEY_MAX) : STR("*"));
}

/* It is the same for the same value and login key, as a sealed one is. */
static void add_idle_placeholder(struct copy *copy, struct str value)
{
    uint8_t seed[EVP_MAX_MD_SIZE];
    unsigned len = 0;
    const char *placeholder =
        HMAC(EVP_sha256(), copy->logins[0]->key, LOGIN_KEY_SIZE, (const uint8_t *)value.ptr,
             value.len, seed, &len)
            ? placeholder_make(&copy->arena, (struct str){(const char *)seed, len}, value)
            : NULL;
    copy->out->failed |= !placeholder;
    member_encode(copy->out, str_from(placeholder), MEMBER_IN_JSON);
}

static bool key_is_secret(const struct copy *copy, const struct login_node *node)
{
    return is_secret_anywhere(copy, node->member->name);
}

/* What precedes the value of `node`, which is NULL at the end: comments, brackets and its key. */
static void add_gap(struct copy *copy, struct str gap, const struct login_node *node)
{
    while (gap.len) {
        struct str piece = jsonc_piece(gap);
        gap = str_skip(gap, piece.len);
        bool is_key = piece.ptr[0] == '"';
        if (!(is_key ? node && key_is_secret(copy, node)
                     : jsonc_is_comment(piece) && comment_looks_secret(copy, piece))) {
            buffer_add(copy->out, piece);
            continue;
        }
        if (is_key)
            add_idle_placeholder(copy, node->member->name);
        if (begin_name(copy))
            buffer_add(copy->others, is_key ? STR("a key") : STR("a comment"));
    }
}

static bool add_sealed(struct copy *copy, const struct login *login, enum login_field kind,
                       enum seal_lineage lineage, struct str token, struct error *err)
{
    struct buffer sealed = {0};
    bool ok = seal_token(login, kind, lineage, token, &sealed, err) ||
              error_prefix(err, "%s", login->fields[kind]);
    member_encode(copy->out, buffer_str(&sealed), MEMBER_IN_JSON);
    buffer_free(&sealed);
    return ok;
}

/* Whether a login takes the node for a refresh token, an id token or an expiry. */
static bool is_other_kind(const struct copy *copy, const struct login_node *node)
{
    bool is_one = false;
    for (size_t i = 0; i < copy->count; i++)
        for (size_t kind = LOGIN_ACCESS + 1; kind < LOGIN_FIELD_COUNT; kind++)
            is_one |= login_text_matches(node, copy->logins[i]->fields[kind]);
    return is_one;
}

static bool add_value(struct copy *copy, const struct login_node *node, struct error *err)
{
    struct str value = node->member->text;
    bool is_expiry = false;
    for (size_t i = 0; value.len && i < copy->count; i++) {
        for (enum login_field kind = 0; kind < LOGIN_EXPIRY; kind++)
            if (node == copy->found[i][kind])
                return add_sealed(copy, copy->logins[i], kind, SEAL_SAVED, value, err);
        is_expiry |= node == copy->found[i][LOGIN_EXPIRY] &&
                     str_to_number(str_until(value, "."), UINT64_MAX, &(uint64_t){0});
    }
    /* Only the first match of a `*` is followed, so another's placeholder holds its token. */
    for (size_t i = 0; value.len && !is_expiry && i < copy->count; i++)
        if (login_text_matches(node, copy->logins[i]->fields[LOGIN_ACCESS]) &&
            !is_other_kind(copy, node) && inject_check_value(value, &(struct error){0}))
            return add_sealed(copy, copy->logins[i], LOGIN_ACCESS, SEAL_MINTED, value, err);
    if (is_expiry ? !repeats_token(copy, value) : !looks_secret(copy, node)) {
        buffer_add(copy->out, node->member->raw);
        return true;
    }
    add_idle_placeholder(copy, value);
    if (begin_name(copy))
        add_keys(copy, node);
    return true;
}

bool login_copy_make(const struct login_text *text, const struct login *const *logins, size_t count,
                     struct buffer *out, struct buffer *others, struct error *err)
{
    struct copy copy = {logins, count, .out = out, .others = others};
    copy.found = (found_fields *)arena_alloc(&copy.arena, count * sizeof *copy.found);
    if (!copy.found)
        return error_no_memory(err);
    bool ok = true;
    copy.is_unknown = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = login_text_find(text, logins[i]->fields, copy.found[i], err);
        copy.is_unknown &= !login_node_token(copy.found[i][LOGIN_ACCESS]).len;
    }
    struct str rest = text->whole;
    for (const struct login_node *node = text->first; ok && node; node = node->next) {
        const struct member *member = node->member;
        size_t before = (size_t)(member->raw.ptr - rest.ptr);
        add_gap(&copy, str_take(rest, before), node);
        rest = str_skip(rest, before);
        if (member->kind == MEMBER_OBJECT || member->kind == MEMBER_ARRAY)
            continue;
        ok = add_value(&copy, node, err);
        rest = str_skip(rest, member->raw.len);
    }
    if (ok)
        add_gap(&copy, rest, NULL);
    if (copy.other_count > NAMES_MAX)
        buffer_printf(others, " and %zu more", copy.other_count - NAMES_MAX);
    arena_free(&copy.arena);
    return ok && (!(out->failed || others->failed) || error_no_memory(err));
}

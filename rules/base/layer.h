/* Where a part of the policy comes from. Grants add together. A repository's file and a
 * managed one are ceilings, which can only narrow them. */
#pragma once

#include <stdbool.h>

enum layer_kind {
    LAYER_GIVEN, /* --policy */
    LAYER_USER,
    LAYER_PROFILE,
    LAYER_FLAG,
    LAYER_REPOSITORY,
    LAYER_MANAGED,
    LAYER_BUILT_IN, /* Only as a rule's `source`: a profile that has no file to change. */
};

/* A value in the user's file whose key holds a project's or a host's name. */
struct named_key {
    const char *where; /* The very pointer that the value's rule has. */
    const char *key;   /* In full, as `postern config` takes it. */
    const struct named_key *next;
};

struct layer {
    enum layer_kind kind;
    const char *name; /* Of its file; NULL for the flags, or for the user's if there is none. */
    const struct named_key *named_keys;
    const char *run_id;      /* Of the grants, if `postern allow` can add to them; else NULL. */
    bool has_own_allow_list; /* The file that a remedy would change lists hosts already. */
    bool is_of_client;       /* Of one of serve's `clients`, to which no flag adds. */
};

static inline bool layer_narrows(enum layer_kind kind)
{
    return kind == LAYER_REPOSITORY || kind == LAYER_MANAGED;
}

/* The lasting copy of a settings file. The project's state has, out of the command's sight, the
 * user's masked text as it was last merged; what differs from that is the user's change. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <json.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "launcher/agent/session_ledger.h"
#include "launcher/agent/settings.h"
#include "launcher/agent/state.h"
#include "launcher/fsplan/project.h"
#include "launcher/os/directories.h"
#include "launcher/os/files.h"
#include "rules/base/jsonc.h"
#include "rules/http/fields.h"

#define MERGED "merged"
#define COPY "copy" /* Of a file that lies in the private home. */

/* json-c takes most of a kilobyte for each, however short its text. */
enum { CONTAINERS_MAX = 200000 };

static bool is_too_large(struct str text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += text.ptr[i] == '{' || text.ptr[i] == '[';
    return count > CONTAINERS_MAX;
}

/* NULL unless it is an object. An empty text counts as an empty one. */
static struct json_object *parse(struct str text)
{
    if (is_too_large(text))
        return NULL;
    struct json_tokener *tokener = json_tokener_new_ex(FIELDS_DEPTH_MAX);
    struct buffer copy = {0};
    buffer_add(&copy, str_trim(str_without_bom(text)));
    text = buffer_str(&copy);
    (void)jsonc_blank_comments((char *)text.ptr, text.len);
    struct json_object *value = copy.failed || !tokener ? NULL
                                : text.len ? json_tokener_parse_ex(tokener, text.ptr, (int)text.len)
                                           : json_object_new_object();
    buffer_free(&copy);
    if (tokener)
        json_tokener_free(tokener);
    if (json_object_is_type(value, json_type_object))
        return value;
    json_object_put(value);
    return NULL;
}

/* Makes in `other` the changes that lead from `base` to `winner`; each of those may be NULL.
 * NOLINTNEXTLINE(misc-no-recursion): bounded by FIELDS_DEPTH_MAX. */
static bool merge_members(struct json_object *base, struct json_object *winner,
                          struct json_object *other)
{
    struct json_object_iter member;
    bool ok = true;
    if (json_object_is_type(base, json_type_object))
        json_object_object_foreachC(
            base, member) if (!json_object_object_get_ex(winner, member.key, NULL))
            json_object_object_del(other, member.key);
    json_object_object_foreachC(winner, member)
    {
        struct json_object *old = NULL, *own = json_object_object_get(other, member.key);
        if (json_object_object_get_ex(base, member.key, &old) && json_object_equal(old, member.val))
            continue;
        if (json_object_is_type(member.val, json_type_object) &&
            json_object_is_type(own, json_type_object))
            ok &= merge_members(old, member.val, own);
        else
            ok &= json_object_object_add(other, member.key, json_object_get(member.val)) == 0;
    }
    return ok;
}

void settings_merge(struct str base, struct str winner, struct str other, struct buffer *out)
{
    if (str_eq(base, other) || str_eq(winner, other)) {
        buffer_add(out, winner);
        return;
    }
    struct json_object *old = parse(base), *own = parse(other), *new = parse(winner);
    const char *merged = NULL;
    /* A copy that is no longer JSON, or is empty, would stop the agent in every later run. */
    bool is_broken = !other.len || (winner.len && new && !own);
    if (!is_broken && !str_eq(base, winner) && own && new) {
        if (merge_members(old, new, own))
            merged = json_object_to_json_string_ext(own, JSON_C_TO_STRING_PRETTY |
                                                             JSON_C_TO_STRING_SPACED |
                                                             JSON_C_TO_STRING_NOSLASHESCAPE);
        out->failed |= !merged;
    }
    buffer_add(out, merged                               ? str_from(merged)
                    : !is_broken && str_eq(base, winner) ? other
                                                         : winner);
    json_object_put(old);
    json_object_put(own);
    json_object_put(new);
}

/* Anything but a regular file of a bounded size counts as missing. */
static bool read_copy(int directory, const char *name, struct buffer *out)
{
    struct stat status;
    int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool is_plain = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                    status.st_size <= SETTINGS_TEXT_MAX;
    char *room = is_plain ? buffer_reserve(out, (size_t)status.st_size + 1) : NULL;
    ssize_t len = room ? read(fd, room, (size_t)status.st_size) : -1;
    buffer_commit(out, len > 0 ? (size_t)len : 0);
    if (fd >= 0)
        close(fd);
    return len >= 0;
}

/* Writes nothing if `name` holds the text already. No text means no file. */
static bool write_copy(int directory, const char *name, struct buffer *text, struct buffer *old,
                       mode_t mode)
{
    errno = ENOMEM;
    if (text->failed || old->failed)
        return false;
    if (str_eq(buffer_str(text), buffer_str(old)))
        return true;
    if (!buffer_len(text))
        return unlinkat(directory, name, 0) == 0;
    return files_replace_any(directory, name, buffer_str(text), mode);
}

/* The directory of the file's records, locked against other runs; or -1. */
static int lock_records(const struct fsplan *fsplan, const struct settings_file *file, bool makes)
{
    char path[PATH_MAX];
    int fd = project_state_path(fsplan, file->place, "settings", path) &&
                     (!makes || directory_create(path))
                 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                 : -1;
    if (fd >= 0 && flock(fd, LOCK_EX) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

bool settings_update_copy(const struct fsplan *fsplan, const struct settings_file *file,
                          struct buffer *shown, struct buffer *out)
{
    char parent[PATH_MAX];
    struct buffer base = {0}, own = {0};
    int records = lock_records(fsplan, file, buffer_len(shown) > 0);
    if (records < 0)
        return errno == ENOENT && !buffer_len(shown);
    int directory = file->is_private
                        ? records
                        : agent_state_open(fsplan, path_parent(file->place, parent), true);
    const char *name = file->is_private ? COPY : basename(file->place);
    char merged[sizeof MERGED "-0123456789abcdef"] = MERGED;
    if (file->kept)
        (void)snprintf(merged, sizeof merged, MERGED "-%016" PRIx64,
                       stamp_bytes(0, str_from(file->kept)));
    (void)read_copy(records, merged, &base);
    (void)read_copy(directory, name, &own);
    settings_merge(buffer_str(&base), buffer_str(shown), buffer_str(&own), out);
    bool ok = directory >= 0 && write_copy(directory, name, out, &own, file->mode) &&
              write_copy(records, merged, shown, &base, S_IRUSR | S_IWUSR);
    int cause = errno;
    if (directory >= 0 && directory != records)
        close(directory);
    close(records);
    buffer_free(&base);
    buffer_free(&own);
    errno = cause;
    return ok;
}

/* Another run may have saved its own changes meanwhile, or merged the user's. */
static bool save(const struct fsplan *fsplan, const struct settings_file *file, struct str left)
{
    struct buffer saved = {0}, both = {0};
    int records = lock_records(fsplan, file, true);
    if (records < 0)
        return false;
    (void)read_copy(records, COPY, &saved);
    settings_merge(file->started, buffer_str(&saved), left, &both);
    bool ok = write_copy(records, COPY, &both, &saved, file->mode);
    close(records);
    buffer_free(&saved);
    buffer_free(&both);
    return ok;
}

/* The directory of a file in the innermost of the private mounts that holds it, or -1. */
static int open_inside(const struct private_mounts *mounts, const char *place)
{
    char parent[PATH_MAX];
    for (size_t i = mounts->count; i-- > 0;) {
        const struct private_mount *mount = &mounts->items[i];
        if (path_contains(mount->path, path_parent(place, parent))) {
            const char *rest = parent + strlen(mount->path);
            return path_open_exact(mount->fd, rest[0] ? rest + 1 : ".");
        }
    }
    return -1;
}

void settings_save(const struct agent_settings *settings, const struct private_mounts *mounts,
                   struct notices *notices)
{
    for (const struct settings_file *file = settings->files; file; file = file->next) {
        struct buffer left = {0};
        int directory = file->is_private ? open_inside(mounts, file->place) : -1;
        if (directory < 0)
            continue;
        if (read_copy(directory, basename(file->place), &left) &&
            !str_eq(buffer_str(&left), file->started) &&
            !save(settings->fsplan, file, buffer_str(&left)))
            notices_printf(notices, "the changes to %s end with the run: %s", file->path,
                           strerror(errno));
        /* Else lost_files_report would name it. */
        (void)unlinkat(directory, basename(file->place), 0);
        close(directory);
        buffer_free(&left);
    }
}

#include "backup/format.h"

#include "base/text.h"
#include "disk/qcow2.h"
#include "keeper/link.h"
#include "sandbox/commands.h"

/* With room for a layer's own tables, and for clusters that a crash has leaked. */
#define FILE_MAX (2 * QCOW2_SIZE_MAX)

const struct home_file home_files[] = {
    {KEY_FILE, KEY_SIZE}, {"token", 64 * KIB},     {"admin-token", 64 * KIB},
    {SETTINGS_FILE, MIB}, {"audit.log", FILE_MAX}, {0},
};

const char *const home_folders[] = {"sessions", "images", "layers", NULL};

bool is_session_log(const char *name)
{
    return id_is_valid(COMMAND_ID_PREFIX, name) || text_equal(name, KEEPER_NETWORK_LOG) ||
           text_equal(name, KEEPER_NETWORK_LOG ".old") || text_equal(name, KEEPER_NETWORK_USED);
}

/* Takes the id that follows `folder`, and returns what follows the id, or NULL. */
static const char *take_id(const char *path, const char *folder, struct member *into)
{
    const char *id = text_after(path, folder);
    size_t len = id ? strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;
    if (len == 0 || len >= sizeof into->id)
        return NULL;
    text_copy(into->id, len + 1, id);
    return id + len;
}

static bool identify_at_top(const char *path, struct member *ret)
{
    for (const struct home_file *file = home_files; file->name; file++) {
        if (text_equal(path, file->name)) {
            ret->kind = MEMBER_FILE;
            ret->size_max = file->size_max;
            return true;
        }
    }
    ret->kind = text_equal(path, STORE_FILE) ? MEMBER_STORE : MEMBER_FOLDER;
    for (const char *const *folder = home_folders; *folder; folder++)
        if (text_equal(path, PATH("%s/", *folder)))
            return true;
    return ret->kind == MEMBER_STORE || !*path;
}

bool member_identify(const char *path, struct member *ret)
{
    *ret = (struct member){.size_max = FILE_MAX};
    const char *rest;
    if (!TEXT_COPY(ret->path, path))
        return false;
    if ((rest = take_id(path, "layers/", ret))) {
        ret->kind = MEMBER_LAYER;
        return text_equal(rest, ".qcow2");
    }
    if ((rest = take_id(path, "images/", ret))) {
        ret->kind = MEMBER_IMAGE;
        return text_equal(rest, ".sqfs");
    }
    if ((rest = take_id(path, "sessions/", ret))) {
        ret->kind = text_equal(rest, "/") ? MEMBER_SESSION : MEMBER_LOG;
        return *rest == '/' && (!rest[1] || is_session_log(rest + 1));
    }
    return identify_at_top(path, ret);
}

json_t *warning_new(const char *kind, const char *name, const char *problem)
{
    auto_free char *shown = must(strdup(problem));
    text_make_printable(shown);
    return JSON("{ss ss ss}", "kind", kind, "name", name, "problem", shown);
}

void warning_format(const json_t *warning, struct buf *out)
{
    const char *project = json_text_at(warning, "project");
    buf_printf(out, "the %s %s%s%s: %s", json_text_at(warning, "kind"),
               json_text_at(warning, "name"), *project ? " in the project " : "", project,
               json_text_at(warning, "problem"));
}

void content_add(struct hash *hash, enum member_kind kind, off_t at, struct bytes block)
{
    if (kind == MEMBER_LAYER)
        checksum_add(hash, at, block);
    else if (kind == MEMBER_IMAGE)
        hash_add(hash, block);
}

struct digest content_end(struct hash *hash, enum member_kind kind, off_t size)
{
    return kind == MEMBER_LAYER ? checksum_end(hash, size) : hash_end(hash);
}

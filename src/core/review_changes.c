#include "core/review_changes.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/text.h"
#include "wire/tools.h"

#define OPENING "{\"changes\":["
#define RECORD_MAX (DIFF_RECORD_HEAD + DIFF_PATH_MAX + NAME_MAX + 2 + PATH_MAX)

#define fail_malformed(err) fail_input(err, "the list of changes is malformed")

void changes_free(struct changes *changes)
{
    buf_free(&changes->pending);
    buf_free(&changes->json);
}

/* Controls, and what is invisible or reorders the text around it. */
static bool misleads(uint32_t c)
{
    static const uint32_t ranges[][2] = {
        {0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},       {0x61c, 0x61c},
        {0x180e, 0x180e}, {0x200b, 0x200f}, {0x2028, 0x202f},   {0x2060, 0x206f},
        {0xfeff, 0xfeff}, {0xfff9, 0xffff}, {0xe0000, 0xe007f},
    };
    for (size_t i = 0; i < ARRAY_LEN(ranges); i++)
        if (c >= ranges[i][0] && c <= ranges[i][1])
            return true;
    return false;
}

/* Printable, and different for any two names. */
static json_t *escaped(const char *name)
{
    auto_buf text = {0};
    for (struct bytes rest = bytes_of_text(name); rest.len > 0;) {
        struct bytes from = rest;
        uint32_t c;
        if (!utf8_take(&rest, &c) || misleads(c)) {
            buf_printf(&text, "\\x%02x", *from.at);
            rest = bytes_of(from.at + 1, from.len - 1);
        } else if (c == '\\') {
            buf_add_text(&text, "\\\\");
        } else {
            buf_add(&text, from.at, from.len - rest.len);
        }
    }
    return must(json_string(buf_text(&text)));
}

static const char *type_name(uint32_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "file";
    case S_IFDIR:
        return "directory";
    case S_IFLNK:
        return "symlink";
    case S_IFCHR:
    case S_IFBLK:
        return "device";
    case S_IFIFO:
        return "fifo";
    case S_IFSOCK:
        return "socket";
    default:
        return "unknown";
    }
}

struct record {
    uint64_t change, differences, size;
    uint32_t mode, uid, gid;
    const char *path, *target;
};

static bool take_record(struct bytes *in, struct record *ret)
{
    struct bytes rest = *in;
    if (!bytes_take_uint(&rest, 1, &ret->change) || !bytes_take_uint(&rest, 1, &ret->differences) ||
        !bytes_take_u32(&rest, &ret->mode) || !bytes_take_u32(&rest, &ret->uid) ||
        !bytes_take_u32(&rest, &ret->gid) || !bytes_take_uint(&rest, 8, &ret->size) ||
        !bytes_take_text(&rest, &ret->path) || !bytes_take_text(&rest, &ret->target))
        return false;
    *in = rest;
    return true;
}

static json_t *describe(const struct record *record)
{
    static const char *const changes[] = {"added", "changed", "removed", "unreadable"};
    static const char *const differences[] = {"type", "content", "target",
                                              "mode", "owner",   "xattrs"};
    if (record->change >= ARRAY_LEN(changes) || record->differences >> ARRAY_LEN(differences) ||
        record->size > INT64_MAX || *record->path != '/')
        return NULL;
    json_t *entry = JSON("{so ss ss}", "path", escaped(record->path), "change",
                         changes[record->change], "type", type_name(record->mode));
    json_put_int(entry, "size", (int64_t)record->size);
    json_object_set_new(entry, "mode", json_sprintf("%04o", record->mode & 07777));
    json_put_int(entry, "uid", record->uid);
    json_put_int(entry, "gid", record->gid);
    if (S_ISLNK(record->mode))
        json_object_set_new(entry, "target", escaped(record->target));
    if (record->differences) {
        json_t *names = json_array();
        for (size_t i = 0; i < ARRAY_LEN(differences); i++)
            if (record->differences >> i & 1)
                json_array_append_new(names, json_string(differences[i]));
        json_object_set_new(entry, "differences", names);
    }
    return entry;
}

int changes_add(struct changes *changes, struct bytes data, struct error *err)
{
    buf_add(&changes->pending, data.at, data.len);
    struct bytes rest = buf_bytes(&changes->pending);
    for (struct record record; take_record(&rest, &record);) {
        changes->is_cut = changes->json.len >= CHANGES_MAX;
        if (changes->is_cut)
            return 1;
        auto_json *entry = describe(&record);
        if (!entry)
            return fail_malformed(err);
        changes->has_unreadable |= record.change == DIFF_UNREADABLE;
        buf_add_text(&changes->json, changes->json.len ? "," : OPENING);
        json_append(entry, &changes->json);
    }
    buf_consume(&changes->pending, changes->pending.len - rest.len);
    return changes->pending.len > RECORD_MAX ? fail_malformed(err) : 0;
}

int changes_finish(struct changes *changes, struct buf *ret, struct error *err)
{
    if (changes->pending.len > 0 && !changes->is_cut)
        return fail_malformed(err);
    buf_printf(&changes->json, "%s],\"complete\":%s}", changes->json.len ? "" : OPENING,
               changes->is_cut || changes->has_unreadable ? "false" : "true");
    *ret = changes->json;
    changes->json = (struct buf){0};
    return 0;
}

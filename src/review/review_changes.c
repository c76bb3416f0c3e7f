#include "review/review_changes.h"

#include <limits.h>

#include "review/entries.h"
#include "wire/tools.h"

#define OPENING "{\"changes\":["
#define RECORD_MAX (DIFF_RECORD_HEAD + DIFF_PATH_MAX + NAME_MAX + 2 + PATH_MAX)

#define fail_malformed(err) fail_input(err, "the list of changes is malformed")

void changes_free(struct changes *changes)
{
    buf_free(&changes->pending);
    buf_free(&changes->json);
}

struct record {
    uint64_t change, differences;
    const char *path;
    struct entry entry;
};

static bool take_record(struct bytes *in, struct record *ret)
{
    struct bytes rest = *in;
    if (!bytes_take_uint(&rest, 1, &ret->change) || !bytes_take_uint(&rest, 1, &ret->differences) ||
        !bytes_take_u32(&rest, &ret->entry.mode) || !bytes_take_u32(&rest, &ret->entry.uid) ||
        !bytes_take_u32(&rest, &ret->entry.gid) || !bytes_take_uint(&rest, 8, &ret->entry.size) ||
        !bytes_take_text(&rest, &ret->path) || !bytes_take_text(&rest, &ret->entry.target))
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
        record->entry.size > INT64_MAX || *record->path != '/')
        return NULL;
    json_t *entry =
        JSON("{so ss}", "path", entry_escape(record->path), "change", changes[record->change]);
    entry_describe(&record->entry, entry);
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

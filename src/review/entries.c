#include "review/entries.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/encoding.h"
#include "base/text.h"
#include "wire/tools.h"

#define RECORD_MAX (LIST_RECORD_HEAD + NAME_MAX + 1 + PATH_MAX)

json_t *entry_escape(const char *name)
{
    auto_buf text = {0};
    name_escape(name, &text);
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

void entry_describe(const struct entry *entry, json_t *into)
{
    json_put_text(into, "type", type_name(entry->mode));
    json_put_int(into, "size", (int64_t)entry->size);
    json_object_set_new(into, "mode", json_sprintf("%04o", entry->mode & 07777));
    json_put_int(into, "uid", entry->uid);
    json_put_int(into, "gid", entry->gid);
    if (S_ISLNK(entry->mode))
        json_object_set_new(into, "target", entry_escape(entry->target));
}

struct record {
    struct entry entry;
    uint64_t modified_at;
    const char *name;
};

static bool take_record(struct bytes *in, struct record *ret)
{
    struct bytes rest = *in;
    struct entry *entry = &ret->entry;
    if (!bytes_take_u32(&rest, &entry->mode) || !bytes_take_u32(&rest, &entry->uid) ||
        !bytes_take_u32(&rest, &entry->gid) || !bytes_take_uint(&rest, 8, &entry->size) ||
        !bytes_take_uint(&rest, 8, &ret->modified_at) || !bytes_take_text(&rest, &ret->name) ||
        !bytes_take_text(&rest, &entry->target))
        return false;
    *in = rest;
    return true;
}

static bool is_sound(const struct record *record)
{
    const char *name = record->name;
    return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && !text_equal(name, ".") &&
           !text_equal(name, "..") && strlen(record->entry.target) < PATH_MAX &&
           record->entry.size <= INT64_MAX && record->modified_at <= INT64_MAX;
}

int entries_take(struct buf *pending, json_t *into, struct error *err)
{
    struct bytes rest = buf_bytes(pending);
    for (struct record record; take_record(&rest, &record);) {
        if (json_array_size(into) == ENTRIES_MAX)
            return 1;
        if (!is_sound(&record))
            return fail_input(err, "the list of files is malformed");
        json_t *shown = JSON("{so}", "name", entry_escape(record.name));
        entry_describe(&record.entry, shown);
        json_put_int(shown, "modifiedAt", (int64_t)record.modified_at);
        json_array_append_new(into, shown);
    }
    buf_consume(pending, pending->len - rest.len);
    return pending->len > RECORD_MAX ? fail_input(err, "the list of files is malformed") : 0;
}

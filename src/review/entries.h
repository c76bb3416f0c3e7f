/* Describes a guest's files for the API. Their names are hostile. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* As name_escape does. */
json_t *entry_escape(const char *name);

struct entry {
    uint64_t size; /* at most INT64_MAX */
    uint32_t mode, uid, gid;
    const char *target; /* of a link */
};

void entry_describe(const struct entry *entry, json_t *into);

#define ENTRIES_MAX 10000

/*
 * Moves the list tool's whole records (wire/tools.h) from `pending` to the array. Returns 1 if
 * there are more than ENTRIES_MAX.
 */
int entries_take(struct buf *pending, json_t *into, struct error *err);

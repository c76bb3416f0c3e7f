/* Turns the diff tool's records (wire/tools.h), which are hostile, into the API's JSON. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Of JSON text: some 300,000 changes. */
#define CHANGES_MAX (48 * MIB)

struct changes {
    struct buf pending; /* part of a record */
    struct buf json;
    bool has_unreadable, is_cut;
};

void changes_free(struct changes *changes);
#define auto_changes CLEANUP(changes_free) struct changes

/* Takes the next bytes. Returns 1 once the list is full. */
int changes_add(struct changes *changes, struct bytes data, struct error *err);

/* Moves {changes, complete} to `ret`. */
int changes_finish(struct changes *changes, struct buf *ret, struct error *err);

/* The network log, and the list of what was used. docs/architecture.md has both formats. */
#pragma once

#include "base/json.h"
#include "gateway/protocol.h"

/* For one thread. Starts zeroed but for the paths, which must outlive it. */
struct journal {
    const char *log_path, *used_path;
    int log_fd;
    size_t log_len; /* 0 while no file is open */
    int64_t last_number;
    json_t *used;
    _Atomic int64_t verdicts[VERDICTS]; /* how many of each; any thread may read them */
};

/* Any bytes will do as an event. One that cannot be written, as to a full disk, is lost. */
void journal_add(struct journal *journal, struct event *event);

/* Only adds what it needs to the list. */
void journal_note(struct journal *journal, const struct event *event);

/* What keepers wrote down about a sandbox's network. The files outlive their sessions. */
#pragma once

#include "sandbox/sandboxes.h"

/*
 * Returns {entries, cursor, running}: up to `limit` decisions after `cursor`, going on into later
 * sessions. Without a cursor it begins with the current session.
 */
json_t *traffic_log(struct core *core, const struct sandbox_view *view, const char *cursor,
                    size_t limit, struct error *err);

/* Returns what suggestion_finish does, for all its sessions. */
json_t *traffic_suggest(struct core *core, const struct sandbox *sandbox, struct error *err);

/* Lets other nodes read the files of this one's sessions. */
void traffic_offer(void);

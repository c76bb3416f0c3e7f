/* The sandbox.session.expiring webhook. An event is stored first, so retries survive a restart. */
#pragma once

#include "core/core.h"

/* Sets or, with NULL, clears the project's webhook. A new one gets a new `secret`. */
int webhook_configure(const struct core *core, struct project *project, const char *url,
                      struct buf *secret, struct error *err);

/* Stores the events that have come due. */
int webhooks_raise(struct core *core, struct error *err);

/* Starts the deliveries whose turn it is, each on a thread of its own. */
int webhooks_deliver(struct core *core, struct error *err);

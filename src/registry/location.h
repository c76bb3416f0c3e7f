/* Where a registry points: to a redirect's target, or to its token server. No I/O. */
#pragma once

#include "http/request.h"
#include "registry/failure.h"

/* A URL whose path may be far longer than struct url holds, as signed ones are. */
struct location {
    struct url origin;
    struct buf path;
};

void location_free(struct location *location);
#define auto_location CLEANUP(location_free) struct location

/*
 * `text` may be relative to `base`, which may be NULL. Unless `allows_plain`, only loopback may
 * point to plain HTTP, and only to loopback.
 */
int location_parse(const struct location *base, const char *text, bool allows_plain,
                   struct location *ret, struct error *err);

bool origin_is_loopback(const struct url *origin);
bool origins_are_equal(const struct url *a, const struct url *b);

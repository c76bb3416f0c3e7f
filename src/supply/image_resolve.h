/* Beside image_resolve of storage/images.h. */
#pragma once

#include "storage/image_rules.h"
#include "storage/images.h"

/* A wish without a project is for the server's default. */
int image_target_of_wish(const struct core *core, const struct image_wish *wish,
                         struct image_target *ret, struct error *err);

/* At start: builds Sandlot's own image and its template, if that is the default. */
int image_prepare_default(struct core *core, struct error *err);

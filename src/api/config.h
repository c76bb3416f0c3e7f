/* A sandbox's config, as create and update take it. */
#pragma once

#include "core/sandboxes.h"

/* The wish points into `body`. Only a create may have a name and an image. */
int config_decode(const struct core *core, const json_t *body, bool creates,
                  struct sandbox_wish *ret, struct error *err);

/* NULL passes. `field` is what to call it in an error. */
int config_check_image(const struct core *core, const char *field, const char *image,
                       struct error *err);

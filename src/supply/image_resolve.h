/* From what a create asks for to an image that is here. */
#pragma once

#include "storage/images.h"
#include "supply/image_rules.h"

struct image_wish {
    const struct project *project;
    const struct token *caller;
    const char *reference, *runtime; /* with neither, the project's default or else the server's */
    int64_t vcpus; /* of the template to have ready after a pull; 0 is the default */
};

/*
 * Pulls the image if need be. That goes on in the background once image-wait has passed, and this
 * fails with image_not_ready. The caller must hold no name and no transaction.
 */
int image_resolve(struct core *core, const struct image_wish *wish, struct image_use *ret,
                  struct error *err);

/* Checks only the names, and pulls nothing. Either may be NULL. */
int image_check_wish(const struct core *core, const char *reference, const char *runtime,
                     struct error *err);

/* A wish without a project is for the server's default. */
int image_target_of_wish(const struct core *core, const struct image_wish *wish,
                         struct image_target *ret, struct error *err);

/* At start: builds Sandlot's own image and its template, if that is the default. */
int image_prepare_default(struct core *core, struct error *err);

/* The names of images. Each is one project's, but all share the default and the managed ones. */
#pragma once

#include "storage/images.h"
#include "supply/image_rules.h"

/* At start: drops the shared names that the settings no longer give, and adds those they do. */
int image_names_open(struct core *core, struct error *err);

/* The project's own name comes before a shared one. Returns 0 if there is neither. */
int image_name_find(struct core *core, const struct image_target *target, struct image_name *ret,
                    struct error *err);

/* The same, and holds the image. By its digest, one that the project still runs is found too. */
int image_lookup(struct core *core, const struct image_target *target, const char *project_id,
                 struct image_use *ret, struct error *err);

/* `source_digest` is that of the registry's manifest, or empty. */
int image_name_store(struct core *core, const struct image_target *target, bool by_operator,
                     const char *source_digest, const struct image_use *image,
                     struct image_name *ret, struct error *err);

/* Each returns what the API shows, or NULL. */
json_t *image_name_describe(struct core *core, const struct image_name *name, struct error *err);
json_t *image_names_list(struct core *core, const char *project_id, struct error *err);
json_t *image_name_remove(struct core *core, const char *project_id, const struct token *caller,
                          const char *reference, struct error *err);

/* Checks that a project may give an image this name, so that work need not be done in vain. */
int image_check_name(const struct core *core, const char *name, struct error *err);

/* Makes or moves the project's name, and returns it as the API shows it. */
json_t *image_name(struct core *core, const char *project_id, const struct token *caller,
                   const char *name, const struct image_use *image, struct error *err);

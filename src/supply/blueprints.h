/* Finds a shape's blueprint in a job, since its template and even the kernel may need building. */
#pragma once

#include "core/jobs.h"

#define IMAGE_NOT_READY "image_not_ready"

/* With the default disk. `vcpus` may be 0 for the default. */
struct shape shape_for(const struct core *core, const char *image_digest, int64_t vcpus,
                       enum isolation isolation);

struct job *blueprint_begin(struct core *core, const struct shape *shape, struct error *err);

/* Fails with IMAGE_NOT_READY at the deadline, and the work goes on. `ret` may be NULL. */
int blueprint_await(struct core *core, const struct shape *shape, int64_t deadline,
                    struct blueprint *ret, struct error *err);

/* The same, for as long as image-wait. */
int blueprint_get(struct core *core, const struct shape *shape, struct blueprint *ret,
                  struct error *err);

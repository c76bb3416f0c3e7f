/* The jobs that bring an image and name it: a pull, an import, and a rebuild of the default. */
#pragma once

#include "core/jobs.h"
#include "supply/image_names.h"

struct pull_wish {
    struct image_target target;
    bool by_operator;
    const json_t *credentials; /* may be NULL */
    const json_t *root_config; /* if given, an import's archive is a tar of the root itself */
    int64_t vcpus;             /* of the template to begin afterwards; 0 is the default */
    enum isolation isolation;  /* of that template */
    bool is_explicit;          /* so a failure from before is of no interest */
    bool only_follows;         /* fails with 404 unless the pull is under way */
};

/* Joins the pull of that name in that project, if there is one. */
struct job *pull_begin(struct core *core, const struct pull_wish *wish, struct error *err);

/* Whether that pull had all that the wish would have brought to it. */
bool pull_had_rights_of(const struct job *job, const struct pull_wish *wish);

/* Takes the archive. */
struct job *import_begin(struct core *core, const struct pull_wish *wish, int archive_fd,
                         struct error *err);

struct job *update_begin(struct core *core, struct error *err);

/* Of any of these jobs, once it has succeeded: the name, and the shape that it began to warm. */
const struct image_name *pull_result(const struct job *job, struct shape *ret_shape);

/* Fails if `bytes` more would leave less than disk-reserve. */
int pull_check_space(const struct core *core, int64_t bytes, struct error *err);

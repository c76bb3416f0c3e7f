/* What the settings say about images: what a name stands for, and who may pull from where. */
#pragma once

#include "core/core.h"
#include "registry/transport.h"
#include "supply/managed_names.h"

struct image_rules {
    struct registry usual;
    json_t *managed;
    json_t *trusted; /* by host: whether it speaks plain HTTP */
    struct reference default_name;
    const void *guard;
    bool is_single_user;
};

/* Sets core->image_rules, which then never change. */
int image_rules_load(struct core *core, struct error *err);

/* An admin, or the home's own token on a daemon that only this machine can reach. */
bool image_caller_is_operator(const struct core *core, const struct token *caller);

/* A name, and how it comes to have an image. */
struct image_target {
    char project_id[ID_SIZE]; /* empty if it is shared */
    struct reference name;
    enum {
        TARGET_PULLED,
        TARGET_MANAGED,  /* pulled from `source`, and given Vercel's layout */
        TARGET_BUILT_IN, /* the default image */
        TARGET_PAST,     /* one of those two by its digest, which cannot be made again */
    } kind;
    struct reference source;
};

/* The server's own names are shared, whatever `project_id` is. 404 for one that it lacks. */
int image_target_of(const struct core *core, const char *project_id, const struct reference *name,
                    struct image_target *ret, struct error *err);
int image_target_parse(const struct core *core, const char *project_id, const char *text,
                       struct image_target *ret, struct error *err);

/* How to reach that registry. Unless it is trusted, closed addresses are for the operator. */
struct transport image_transport(const struct core *core, const char *host, bool for_operator);

#pragma once

#include "api/call.h"

enum route_need {
    NEEDS_NOTHING, /* it checks the caller itself, or tells nothing */
    NEEDS_READ,
    NEEDS_WRITE,
    NEEDS_ADMIN,
    NEEDS_METRICS, /* or an admin's; a metrics token may call no other route */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the table reads. */
struct route {
    llhttp_method_t method;
    const char *pattern; /* "*" stands for one segment */
    enum route_need need;
    call_handler *handle;
    const char *parameters; /* of the query, with a space after each */
    bool streams_body;      /* the handler reads it, and it is not JSON */
};

/* What routes that name a session begin with. */
#define ROUTE_SESSION "/v2/sandboxes/sessions/*"
/* What those that name a snapshot have in them, with the first wildcard. */
#define ROUTE_SNAPSHOT "/snapshots/*"

/* Cuts up `path`, in which `ret_params` then lie. Fails with 404 or 405. */
const struct route *route_find(llhttp_method_t method, char *path, const char **ret_params,
                               struct error *err);

/* The ways in which an origin might read a request's path and query. */
#pragma once

#include "base/buf.h"

#define PATH_READINGS_MAX 48

struct path_reading {
    struct buf text;
    bool is_decoded; /* so its text may be spelled without escapes */
};

struct path_readings {
    struct path_reading items[PATH_READINGS_MAX];
    size_t count;
};

/* The first is the path as it was sent. Returns false if there are too many, or it is no path. */
bool path_readings_find(const char *target, struct path_readings *into);
void path_readings_free(struct path_readings *readings);

/* Decodes each well-formed escape, and keeps any other % as it is. */
void path_decode(struct bytes text, struct buf *out);

/* A reading of a query is a set of these. */
enum query_quirk {
    QUERY_KEEPS_PLUS = 1,
    QUERY_SPLITS_AT_SEMICOLON = 2,
    QUERY_KEEPS_FRAGMENT = 4,
};

/* Those that make a difference to this target. */
unsigned query_quirks(const char *target);

struct query {
    struct bytes rest;
    unsigned quirks;
    struct buf key, value; /* decoded */
};

struct query query_open(const char *target, unsigned quirks);
bool query_next(struct query *query);
void query_close(struct query *query);
#define auto_query CLEANUP(query_close) struct query

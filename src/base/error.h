/* An error gains context on its way up and is reported once, by the API or the CLI. */
#pragma once

#include "base/scope.h"

struct error {
    int status;        /* HTTP status */
    char code[48];     /* stable, for programs */
    char message[768]; /* for people; never holds a secret */
};

void error_set(struct error *err, int status, const char *code, const char *format, ...)
    PRINTF(4, 5);
void error_prefix(struct error *err, const char *format, ...) PRINTF(2, 3);

/* Each fills *err and yields -1. They are macros so that analysers see the value. */
#define fail(err, ...) (error_set(err, __VA_ARGS__), -1)
#define fail_internal(err, ...) fail(err, 500, "internal", __VA_ARGS__)
#define fail_input(err, ...) fail(err, 400, "bad_request", __VA_ARGS__)
#define fail_missing(err, ...) fail(err, 404, "not_found", __VA_ARGS__)
#define fail_context(err, ...) (error_prefix(err, __VA_ARGS__), -1)

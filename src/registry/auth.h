/* Answers a registry's 401, with basic authentication or with a token from the realm it names. */
#pragma once

#include "registry/transport.h"

struct challenge {
    const char *header; /* every WWW-Authenticate, joined */
    const struct location *from;
    const char *repository;
};

/*
 * Replaces `authorization` with the header's value to try next, which is empty if there is none.
 * `credentials` are those of registry/credentials.h, and may be NULL.
 */
int auth_answer(const struct transport *transport, const struct challenge *challenge,
                const json_t *credentials, struct buf *authorization, struct error *err);

/*
 * Credentials for a registry are a JSON object: {username, password}, {identityToken}, or
 * {authorization} with a header's whole value. These find them where `docker login` leaves them.
 * Each returns a JSON null if there are none, and NULL on failure.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* From config.json in DOCKER_CONFIG or ~/.docker, and the helper programs that it names. */
json_t *credentials_for_host(const char *host, struct error *err);

/* `registry` is where the server resolves short names. */
json_t *credentials_for_pull(const char *reference, const char *registry, struct error *err);

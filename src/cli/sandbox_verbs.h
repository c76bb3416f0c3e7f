#pragma once

#include "client/client.h"

/* Each returns the API's answer, or NULL. */
json_t *stop_sandbox(struct client *client, const char *name, struct error *err);
json_t *remove_sandbox(struct client *client, const char *name, struct error *err);

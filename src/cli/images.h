/* Waiting for the server's work on an image, with progress on stderr. */
#pragma once

#include "client/client.h"

#define IMAGES_PATH "/sandlot/v1/images"

/* Reads the rest of a response that reports such work. Returns the image, or NULL. */
json_t *image_follow(struct client *client, bool silent, struct error *err);

/* As client_call, but repeats it for as long as the image is not ready. Does not take `body`. */
json_t *call_with_image(struct client *client, const char *method, const char *path, json_t *body,
                        bool silent, struct error *err);

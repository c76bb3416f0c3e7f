/* Waiting for the server's work on an image. Progress goes to stderr, unless --silent is given. */
#pragma once

#include "cli/verbs.h"

#define IMAGES_PATH "/sandlot/v1/images"

/* Reads the rest of a response that reports such work. Returns the image, or NULL. */
json_t *image_follow(struct client *client, const struct args *args, struct error *err);

/* As client_call, but repeats it for as long as the image is not ready. Does not take `body`. */
json_t *call_with_image(struct client *client, const struct args *args, const char *method,
                        const char *path, json_t *body, struct error *err);

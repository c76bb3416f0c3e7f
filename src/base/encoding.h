#pragma once

#include "base/buf.h"

/* Writes 2 * data.len digits and a NUL. */
void hex_encode(struct bytes data, char *out);

void base64_encode(struct bytes data, struct buf *out);
/* The URL alphabet without padding, as in a JWT. */
void base64url_encode(struct bytes data, struct buf *out);
bool base64_decode(struct bytes text, struct buf *out);

void percent_encode(const char *text, struct buf *out);
/* Decodes in place. Refuses a malformed escape and %00. */
bool percent_decode(char *text);

/* Controls, and what shows as nothing or as a plain space, or moves the text around it. */
bool character_is_invisible(uint32_t c);

/* Makes a file's name printable, and different for any two names. */
void name_escape(const char *name, struct buf *out);

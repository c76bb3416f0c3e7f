/* As much XML as S3's answers need: elements, found by name at any depth, and their text. */
#pragma once

#include "base/buf.h"

/* Takes all up to the end of the next such element, and returns what is inside it. */
bool xml_take(struct bytes *in, const char *name, struct bytes *ret);

bool xml_has(struct bytes in, const char *name);

/* The text of the first such element. Leaves "" if it is missing, malformed or too long. */
bool xml_text(struct bytes in, const char *name, char *out, size_t size);
#define XML_TEXT(in, name, array) xml_text(in, name, array, sizeof(array))

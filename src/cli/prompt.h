/* Takes what must stay out of the command line, and off the screen. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Reads a line of stdin. A terminal gets the question, and does not echo the answer. */
bool prompt_hidden(const char *question, char *line, size_t size);

/* The one line of the file, without what editors put around it. NULL reads stdin, or asks there. */
int read_secret(const char *path, const char *question, struct buf *ret, struct error *err);

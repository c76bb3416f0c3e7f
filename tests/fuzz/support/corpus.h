/*
 * Many inputs in one text file, which may be gzipped. An input is a paragraph, whose line breaks
 * are no part of it; \n, \r, \\ and \xNN are escapes. A line that begins with "#" is a comment, and
 * one that begins with "=" has words for the fuzzer's dictionary, with spaces between them.
 */
#pragma once

#include "base/buf.h"

struct corpus_visitor {
    void (*input)(struct bytes data, int line);
    void (*word)(struct bytes data); /* may be NULL */
};

/* Returns false if the file cannot be read. */
bool corpus_read(const char *path, const struct corpus_visitor *visitor);

void corpus_escape(struct bytes data, struct buf *out);

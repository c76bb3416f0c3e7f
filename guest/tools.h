/*
 * File calls. Each is the agent's own program, run as a command of the calling user, so it needs
 * nothing from the image and can do nothing that the user cannot. wire/tools.h has their contract.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Returns the exit code. */
int tools_main(char **argv);

/* Unpacks the tar stream on stdin into the working directory. */
int tool_unpack(struct error *err);

int tool_diff(char **args, struct error *err);
int tool_dump(char **args, struct error *err);

/* Writes the buffer to stdout and clears it, if it holds at least `least` bytes. */
int tool_flush(struct buf *out, size_t least, struct error *err);

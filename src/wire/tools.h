/*
 * The agent's file tools. A failure puts one line on stderr.
 *
 *   unpack DIR     a tar stream on stdin, and then TOOL_UPLOAD_IS_GOOD
 *   read PATH      the file on stdout
 *   peek PATH      the same, but not from /proc, which shows commands' variables
 *   pack PATH      a tar stream of the file or folder on stdout
 *   mkdir PATH
 *   mkdirs PATH    with its parents; it may exist
 */
#pragma once

/* Only the host knows whether a body arrived whole, and whether its checksum held. */
#define TOOL_UPLOAD_IS_GOOD "the upload is good"

enum tool_exit {
    TOOL_DONE,
    TOOL_FAILED,
    TOOL_NOT_FOUND
};

/*
 * The agent's file tools. A failure puts one line on stderr.
 *
 *   unpack DIR     a tar stream on stdin
 *   read PATH      the file on stdout
 *   pack PATH      a tar stream of the file or folder on stdout
 *   mkdir PATH
 *   mkdirs PATH    with its parents; it may exist
 */
#pragma once

enum tool_exit {
    TOOL_DONE,
    TOOL_FAILED,
    TOOL_NOT_FOUND
};

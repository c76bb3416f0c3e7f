/*
 * The agent's file tools. A failure puts one line on stderr.
 *
 *   unpack DIR     a tar stream on stdin, and then TOOL_UPLOAD_IS_GOOD
 *   read PATH      the file on stdout
 *   peek PATH      the same, but not from /proc, which shows commands' variables
 *   pack PATH      a tar stream of the file or folder on stdout
 *   list PATH      a record for each entry of the folder, by name
 *   mkdir PATH
 *   mkdirs PATH    with its parents; it may exist
 *
 * These read workspaces that are attached as a throwaway sandbox's first drives. Each OPTIONS is
 * that workspace's overlay options.
 *
 *   diff FOLDER OPTIONS [OPTIONS]   records of how the first differs from the second, or from the
 *                                   image, in FOLDER ("" for all)
 *   dump OPTIONS                    a tar stream of the whole root
 */
#pragma once

/* Only the host knows whether a body arrived whole, and whether its checksum held. */
#define TOOL_UPLOAD_IS_GOOD "the upload is good"

/* What an agent says of a tool that it lacks. */
#define TOOL_UNKNOWN "this program runs only as PID 1 of a sandbox"

enum tool_exit {
    TOOL_DONE,
    TOOL_FAILED,
    TOOL_NOT_FOUND
};

/*
 * A record of a list is st_mode (4), uid (4), gid (4), size (8), the time of change in ms (8), the
 * name and a link's target. Both texts end in NUL.
 */
#define LIST_RECORD_HEAD 28

/*
 * A record is a diff_change (1), diff_difference bits (1), st_mode (4), uid (4), gid (4), size (8),
 * the path and a link's target. Both texts end in NUL.
 */
#define DIFF_RECORD_HEAD 22
/* A folder whose path is longer is not entered, and is reported as unreadable. */
#define DIFF_PATH_MAX 8192

enum diff_change {
    DIFF_ADDED,
    DIFF_CHANGED,
    DIFF_REMOVED,
    DIFF_UNREADABLE,
};

enum diff_difference {
    DIFF_TYPE = 1 << 0,
    DIFF_CONTENT = 1 << 1,
    DIFF_TARGET = 1 << 2,
    DIFF_MODE = 1 << 3,
    DIFF_OWNER = 1 << 4,
    DIFF_XATTRS = 1 << 5,
};

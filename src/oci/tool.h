/*
 * `sandlot image-tool`, which build.c runs in a jail. Its stdin is a file with the request:
 *
 *     {limit, kind: "layers", count, config, managedUser?, managedCwd?}
 *     {limit, kind: "archive", wanted?, managedUser?, managedCwd?}
 *     {limit, kind: "root"}
 *
 * It writes the root file system to stdout as a tar stream. It reports in lines of JSON: any number
 * of {isPacking, done, total}, and last {result: {config?, name?, digest?}}.
 */
#pragma once

enum {
    IMAGE_TOOL_REPORT_FD = 3,
    IMAGE_TOOL_SPOOL_FD,
    IMAGE_TOOL_FIRST_INPUT_FD
};

/* Exits with 1 if the input is at fault, and with 2 for any other failure. */
int image_tool_main(char **argv);

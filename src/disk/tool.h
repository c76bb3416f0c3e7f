/*
 * `sandlot disk-tool`, which runs in a jail and does all reading of layers and exports. Its files
 * are descriptors from 3 on, layers bottom first. It exits with 1 if they are at fault.
 *
 *   check                          one layer
 *   measure COUNT bottom|above     COUNT layers; prints how many bytes their merge would take
 *   merge COUNT bottom|above       COUNT layers, and the empty file for their merge
 *   export COUNT                   COUNT layers and the image; the manifest is read from stdin,
 *                                  and the archive goes to stdout
 *   import IMAGE DISK LAYER        empty files for the manifest, the image and the layer; reads the
 *                                  archive from stdin, within those limits; prints the disk's size
 */
#pragma once

#define DISK_TOOL "disk-tool"

/* `argv` begins with the operation. */
int disk_tool_main(char **argv);

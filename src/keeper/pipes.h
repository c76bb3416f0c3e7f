/*
 * A process whose input and output pass over the connection that started it, and are not kept:
 * a file call or a terminal. Either side holds the other back simply by not reading.
 *
 * After the answer the daemon sends LINK_DATA, {"close":true} or {"size":…}, and gets LINK_DATA,
 * LINK_STDERR and last {"exitCode":…}. If the connection closes first, the process is hung up on.
 */
#pragma once

#include "keeper/keeper.h"

keeper_operation pipes_open;

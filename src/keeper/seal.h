/*
 * {"op":"seal","layer":PATH,"as":PATH} cuts a disk that is in use. What was written so far becomes
 * the file `as`, which no process can write any more, and `layer` is a new, empty top.
 * With "ifChanged", nothing happens if nothing was written since the last seal.
 *
 * Whatever dies or fails meanwhile, the files tell what holds. If `as` is missing, or is the same
 * file as `layer`, nothing has happened. Otherwise `as` lies directly under `layer`.
 */
#pragma once

#include "keeper/keeper.h"

keeper_operation seal_live;

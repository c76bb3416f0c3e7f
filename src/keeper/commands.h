/* Commands: processes whose output is kept in a record, whoever is listening. */
#pragma once

#include "keeper/keeper.h"

/* After answering, these two send one byte whenever the record has changed. */
keeper_operation commands_run, commands_follow;
keeper_operation commands_signal, commands_stdin;

#pragma once

#include "api/call.h"

call_handler handle_drive_list, handle_drive_ensure, handle_drive_get, handle_drive_delete,
    handle_drive_fork;

#pragma once

#include "api/call.h"

call_handler handle_image_list, handle_image_pull, handle_image_import, handle_image_delete,
    handle_image_update;

#pragma once

#include "api/call.h"

call_handler handle_storage_measure, handle_storage_collect, handle_storage_check;

#include "dashboard/files.h"

const char web_file_headers[] = "";

bool web_file_find(const char *name, struct web_file *ret)
{
    return false;
}

#include "core/isolation.h"

#include "base/text.h"

static const char *const names[ISOLATIONS] = {"microvm", "container"};

const char *isolation_name(enum isolation isolation)
{
    return names[isolation];
}

bool isolation_parse(const char *name, enum isolation *ret)
{
    *ret = text_equal(name, names[ISOLATION_CONTAINER]) ? ISOLATION_CONTAINER : ISOLATION_MICROVM;
    return text_equal(name, names[*ret]);
}

enum isolation isolation_of_engine(const char *engine_name)
{
    return engine_named(engine_name) == &engine_container ? ISOLATION_CONTAINER : ISOLATION_MICROVM;
}

enum isolation isolation_for(const struct host *host, const struct project *project)
{
    enum isolation isolation;
    isolation_parse(project && *project->isolation ? project->isolation : host->settings.isolation,
                    &isolation);
    return isolation;
}

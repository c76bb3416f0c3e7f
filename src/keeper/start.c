/* From a template to a machine that belongs to one sandbox. */
#include <fcntl.h>

#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "disk/workspace.h"
#include "engine/agent_calls.h"
#include "keeper/keeper.h"
#include "template/template.h"

/* The second run takes paths that the first did not, such as reusing a cgroup. */
#define REHEARSALS 3
/* Long enough for the agent to make its next launcher. */
#define REST_MS 20

static int create_layer(struct keeper *keeper, const char *blank, struct error *err)
{
    keeper->layer_fd =
        layer_create(keeper->layer_path, blank, keeper->machine->spec.disk_bytes, err);
    return keeper->layer_fd < 0 ? -1 : 0;
}

static int attach(struct keeper *keeper, const json_t *sealed, struct error *err)
{
    size_t count = json_array_size(sealed), opened = 0;
    auto_free int *fds = must(calloc(count + 1, sizeof(int)));
    int result = 0;
    for (; opened < count && result == 0; opened++) {
        const char *path = json_string_value(json_array_get(sealed, opened));
        fds[opened] = open(path, O_RDONLY | O_CLOEXEC);
        if (fds[opened] < 0)
            result = fail_internal(err, "open the layer %s: %m", path);
    }
    fds[count] = keeper->layer_fd;
    struct machine *machine = keeper->machine;
    if (result == 0)
        result = machine->spec.engine->attach_workspace(machine, fds, count + 1, err);
    while (opened > 0)
        fd_drop(&fds[--opened]);
    return result;
}

static int mount_sealed(struct keeper *keeper, const json_t *workspace, struct error *err)
{
    if (attach(keeper, json_object_get(workspace, "sealed"), err) < 0)
        return -1;
    return agent_mount(keeper->machine, json_text_at(workspace, "overlayOptions"), err);
}

/* Goes through all that a claim and a first command need, so that QEMU has translated it. */
static int rehearse(struct keeper *keeper, const json_t *command, struct error *err)
{
    static const char bare_command[] = "/usr/bin/true";
    struct machine *machine = keeper->machine;
    const struct engine *engine = machine->spec.engine;
    for (int i = 0; i < REHEARSALS; i++) {
        /* Fresh entropy comes first, since what runs could fix the boot id for good. */
        if (agent_refresh(machine, &(struct guest_identity){"sandbox", "", "certificate", ""},
                          err) < 0)
            return -1;
        int result = keeper->layer_fd >= 0
                         ? agent_rehearse(machine, command, err)
                         : agent_call(machine, AGENT_PRELOAD,
                                      bytes_of(bare_command, sizeof bare_command), err);
        if (result < 0)
            return -1;
        sleep_ms(REST_MS);
    }
    keeper->paused = true;
    return engine->pause(machine, err);
}

static int start_egress(struct keeper *keeper, const char *id, struct error *err)
{
    const struct machine *machine = keeper->machine;
    struct egress_spec spec = {
        .program = SELF_EXECUTABLE,
        .segment = machine->segment,
        .parent_cgroup = &machine->spec.parent_cgroup,
        .name = id,
        .cpu_percent = machine->spec.vcpus * 100,
        .uid_base = (uid_t)machine->spec.uid_base,
        .log_path = KEEPER_NETWORK_LOG,
        .used_path = KEEPER_NETWORK_USED,
    };
    return !machine->segment || (keeper->egress = egress_start(&spec, err)) ? 0 : -1;
}

static int bring_up(struct keeper *keeper, const json_t *request, struct error *err)
{
    struct machine *machine = keeper->machine;
    const char *template = json_text_at(request, "template");
    const json_t *workspace = json_object_get(request, "workspace");
    const json_t *rehearsal = json_object_get(request, "rehearsal");
    bool blank = workspace && !json_object_get(workspace, "sealed");
    enum template_stage stage = blank ? TEMPLATE_BLANK : TEMPLATE_BARE;
    const char *source = blank ? PATH("%s/" TEMPLATE_WORKSPACE, template) : NULL;
    if (template_spawn_clone(template, stage, machine, err) < 0 ||
        start_egress(keeper, json_text_at(request, "id"), err) < 0 ||
        (workspace && create_layer(keeper, source, err) < 0) ||
        template_restore(template, stage, machine, err) < 0 ||
        (blank && attach(keeper, NULL, err) < 0) ||
        machine->spec.engine->resume(machine, err) < 0 ||
        (workspace && !blank && mount_sealed(keeper, workspace, err) < 0))
        return -1;
    return rehearsal ? rehearse(keeper, rehearsal, err) : 0;
}

int keeper_start(struct keeper *keeper, const json_t *request, struct error *err)
{
    struct machine_spec spec;
    TEXT_COPY(keeper->layer_path, json_text_at(request, "layer"));
    if (machine_spec_decode(json_object_get(request, "machine"), &spec, err) < 0)
        return -1;
    keeper->listen_fd = unix_listen(KEEPER_FD_DIR, KEEPER_SOCKET);
    if (keeper->listen_fd < 0)
        return fail_internal(err, "create the keeper's socket: %m");
    keeper->machine = machine_new(&spec, json_text_at(request, "id"), err);
    if (!keeper->machine)
        return -1;
    return bring_up(keeper, request, err) < 0 ? machine_blame(keeper->machine, err) : 0;
}

int keeper_claim(struct keeper *keeper, const json_t *request, struct error *err)
{
    struct machine *machine = keeper->machine;
    const json_t *workspace = json_object_get(request, "workspace");
    const json_t *network = json_object_get(request, "network");
    struct guest_identity identity = {
        .hostname = json_text_at(request, "hostname"),
        .machine_id = json_text_at(request, "machineId"),
        .authority = json_text_at(json_object_get(network, "authority"), "certificate"),
        .extra_certificates = json_text_at(network, "guestCertificates"),
    };
    if (keeper->egress && egress_configure(keeper->egress, network, err) < 0)
        return -1;
    keeper->cpu_ms_at_claim = machine_cpu_ms(machine);
    keeper->output_limit = json_int_at(request, "outputLimit");
    keeper->disk_reserve = json_int_at(request, "diskReserve");
    if ((keeper->paused && machine->spec.engine->resume(machine, err) < 0) ||
        agent_refresh(machine, &identity, err) < 0 ||
        (workspace &&
         (create_layer(keeper, NULL, err) < 0 || mount_sealed(keeper, workspace, err) < 0)))
        return machine_blame(machine, err);
    return 0;
}

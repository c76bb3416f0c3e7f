/* From a template to a machine that belongs to one sandbox. */
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "disk/workspace.h"
#include "engine/agent_calls.h"
#include "keeper/disks.h"
#include "keeper/result.h"
#include "template/template.h"

/* The second run takes paths that the first did not, such as reusing a cgroup. */
#define REHEARSALS 3
/* Long enough for the agent to make its next launcher. */
#define REST_MS 20
/* The first has a journal to replay, which a resume seldom has. */
#define TRIALS 2

/* The guest gets going, and its second vCPU too, while the VMM takes the layers. */
static int mount_workspace(struct keeper *keeper, const json_t *workspace, struct error *err)
{
    if (agent_wake(keeper->machine, err) < 0 ||
        disks_attach_workspace(keeper, json_object_get(workspace, "sealed"), err) < 0)
        return -1;
    return agent_mount(keeper->machine, json_text_at(workspace, "overlayOptions"), err);
}

/* Goes through all that a claim and a first command need, so that QEMU has translated it. */
static int rehearse(struct machine *machine, const json_t *command, struct error *err)
{
    for (int i = 0; i < REHEARSALS; i++) {
        /* Fresh entropy comes first, since what runs could fix the boot id for good. */
        if (agent_refresh(machine, &(struct guest_identity){"sandbox", "", "certificate", ""},
                          err) < 0 ||
            agent_rehearse(machine, command, err) < 0)
            return -1;
        sleep_ms(REST_MS);
    }
    return 0;
}

/* A machine that waits for a resume goes through the mount as well, with a disk that it gives up.
 */
static int rehearse_mounted(struct keeper *keeper, const char *blank, const json_t *command,
                            struct error *err)
{
    struct machine *machine = keeper->machine;
    if (disks_attach_scratch(keeper, blank, err) < 0)
        return -1;
    for (int i = 0; i < TRIALS; i++)
        if (agent_call(machine, AGENT_BEGIN_TRIAL, bytes_of(NULL, 0), err) < 0 ||
            agent_mount(machine, WORKSPACE_OVERLAY_OPTIONS, err) < 0 ||
            rehearse(machine, command, err) < 0 ||
            agent_call(machine, AGENT_END_TRIAL, bytes_of(NULL, 0), err) < 0)
            return -1;
    return 0;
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

/* Its kernel's caches are the host's, so one rehearsal warms all that can be. */
static int start_container(struct keeper *keeper, const json_t *request, struct error *err)
{
    struct machine *machine = keeper->machine;
    const char *template = json_text_at(request, "template");
    const json_t *workspace = json_object_get(request, "workspace");
    const json_t *rehearsal = json_object_get(request, "rehearsal");
    const char *blank = PATH("%s/" TEMPLATE_WORKSPACE, template);
    if (machine->spec.engine->steward->start(machine, PATH("%s/" TEMPLATE_AGENT, template), err) <
            0 ||
        start_egress(keeper, json_text_at(request, "id"), err) < 0 ||
        agent_await_boot(machine, deadline_in(AGENT_CALL_MS), err) < 0 ||
        agent_set_up(machine, err) < 0)
        return -1;
    if (!workspace)
        return 0;
    if (disks_create_workspace(keeper, json_object_get(workspace, "sealed") ? NULL : blank, err) <
            0 ||
        mount_workspace(keeper, workspace, err) < 0)
        return -1;
    if (!rehearsal)
        return 0;
    return agent_rehearse_node(machine, rehearsal, err) < 0
               ? -1
               : agent_rehearse(machine, rehearsal, err);
}

static int restore_microvm(struct keeper *keeper, const json_t *request, struct error *err)
{
    struct machine *machine = keeper->machine;
    const char *template = json_text_at(request, "template");
    const json_t *workspace = json_object_get(request, "workspace");
    const json_t *rehearsal = json_object_get(request, "rehearsal");
    bool blank = workspace && !json_object_get(workspace, "sealed");
    enum template_stage stage = blank ? TEMPLATE_BLANK : TEMPLATE_BARE;
    const char *source = PATH("%s/" TEMPLATE_WORKSPACE, template);
    if (template_spawn_clone(template, stage, machine, err) < 0 ||
        start_egress(keeper, json_text_at(request, "id"), err) < 0 ||
        (workspace && disks_create_workspace(keeper, blank ? source : NULL, err) < 0) ||
        template_restore(template, stage, machine, err) < 0 ||
        (blank && disks_attach_workspace(keeper, NULL, err) < 0) ||
        machine->spec.engine->resume(machine, err) < 0 ||
        (workspace && !blank && mount_workspace(keeper, workspace, err) < 0))
        return -1;
    if (!rehearsal)
        return 0;
    if ((workspace && machine->spec.engine->emulated &&
         agent_rehearse_node(machine, rehearsal, err) < 0) ||
        (workspace ? rehearse(machine, rehearsal, err)
                   : rehearse_mounted(keeper, source, rehearsal, err)) < 0)
        return -1;
    keeper->paused = machine->spec.engine->pause != NULL;
    return keeper->paused ? machine->spec.engine->pause(machine, err) : 0;
}

int keeper_start(struct keeper *keeper, const json_t *request, struct error *err)
{
    struct machine_spec spec;
    TEXT_COPY(keeper->tops[AGENT_WORKSPACE].path, json_text_at(request, "layer"));
    if (machine_spec_decode(json_object_get(request, "machine"), &spec, err) < 0)
        return -1;
    keeper->listen_fd = unix_listen(KEEPER_FD_DIR, KEEPER_SOCKET);
    if (keeper->listen_fd < 0)
        return fail_internal(err, "create the keeper's socket: %m");
    result_reserve();
    keeper->machine = machine_new(&spec, json_text_at(request, "id"), err);
    if (!keeper->machine)
        return -1;
    machine_set_background(keeper->machine, json_object_get(request, "rehearsal") != NULL);
    if ((spec.engine->steward ? start_container : restore_microvm)(keeper, request, err) < 0)
        return machine_blame(keeper->machine, err);
    machine_set_background(keeper->machine, false);
    return 0;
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
    lease_watch_begin(json_object_get(request, "lease"), &keeper->lease);
    keeper->output_limit = json_int_at(request, "outputLimit");
    keeper->disk_reserve = json_int_at(request, "diskReserve");
    if ((keeper->paused && machine->spec.engine->resume(machine, err) < 0) ||
        agent_refresh(machine, &identity, err) < 0 ||
        (workspace && (disks_create_workspace(keeper, NULL, err) < 0 ||
                       mount_workspace(keeper, workspace, err) < 0)))
        return machine_blame(machine, err);
    if (disks_add_drives(keeper, json_object_get(request, "drives"), err) < 0)
        return err->status == 400 ? -1 : machine_blame(machine, err);
    return 0;
}

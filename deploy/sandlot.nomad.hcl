# Runs a Sandlot node on each Nomad client whose meta has sandlot_region. docs/cluster.md has the
# clients' configuration, and the secrets that go in the Nomad variable nomad/jobs/sandlot.

variable "object_store" {
  description = "The bucket: s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]"
  type        = string
}

variable "settings" {
  description = "More settings. The API needs tls-cert and tls-key, or listen-insecure."
  type        = map(string)
  default     = {}
}

variable "program" {
  description = "Where Sandlot is installed on the clients"
  type        = string
  default     = "/usr/bin/sandlot"
}

variable "home" {
  description = "The node's home, which must outlive allocations: it may hold a disk's only copy"
  type        = string
  default     = "/var/lib/sandlot"
}

variable "cache" {
  type    = string
  default = "/var/cache/sandlot"
}

variable "api_port" {
  type    = number
  default = 7263
}

variable "node_port" {
  type    = number
  default = 7264
}

variable "memory" {
  description = "MB for the daemon, the keepers and image builds; sandboxes have memory-limit"
  type        = number
  default     = 4096
}

variable "drain_time" {
  description = "How long a node may take to drain. A client's max_kill_timeout must allow it."
  type        = string
  default     = "15m"
}

locals {
  settings = merge({
    home         = var.home
    cache        = var.cache
    object-store = var.object_store
    region       = "$${meta.sandlot_region}"
    node-name    = "$${node.unique.name}"
    listen       = "$${NOMAD_ADDR_api}"
    node-listen  = "$${NOMAD_ADDR_node}"
    secret-key   = "$${NOMAD_SECRETS_DIR}/secret.key"

    # Beneath the task's own cgroup, sandboxes would share its memory, and on cgroup v2 keep Nomad
    # from starting the daemon there again.
    cgroup-parent = "/sandlot"
  }, var.settings)
}

job "sandlot" {
  type = "system"

  constraint {
    attribute = "${meta.sandlot_region}"
    operator  = "is_set"
  }

  # A node's first start builds the guest.
  update {
    max_parallel      = 1
    healthy_deadline  = "30m"
    progress_deadline = "1h"
  }

  group "node" {
    network {
      port "api" {
        static = var.api_port
      }
      port "node" {
        static = var.node_port
      }
    }

    # No check_restart: the check fails while the database is down, and a restart would not help.
    service {
      name     = "sandlot"
      provider = "nomad"
      port     = "api"

      check {
        type            = "http"
        protocol        = contains(keys(var.settings), "tls-cert") ? "https" : "http"
        tls_skip_verify = true
        path            = "/healthz"
        interval        = "5s"
        timeout         = "4s"
      }
    }

    # Well within node-lease, so that sandboxes outlive a daemon that crashes or gets SIGTERM.
    restart {
      attempts = 10
      interval = "1m"
      delay    = "1s"
      mode     = "delay"
    }

    task "daemon" {
      # Sandlot makes its own jails, and needs the host's devices for them.
      driver = "raw_exec"

      # This signal drains the node before the daemon exits.
      kill_signal  = "SIGUSR1"
      kill_timeout = var.drain_time

      config {
        command = "/bin/sh"
        args    = ["${NOMAD_TASK_DIR}/start.sh", var.program]
      }

      env = {
        for key, value in local.settings : "SANDLOT_${upper(replace(key, "-", "_"))}" => value
      }

      template {
        destination = "local/start.sh"
        data        = <<-END
          set -eu
          for top in /sys/fs/cgroup /sys/fs/cgroup/cpu /sys/fs/cgroup/memory /sys/fs/cgroup/pids \
              /sys/fs/cgroup/unified; do
              [ ! -e "$top/cgroup.procs" ] || mkdir -p "$top/$SANDLOT_CGROUP_PARENT"
          done
          exec "$1" serve
        END
      }

      # A change waits for the daemon's next start. Otherwise all nodes would drain at once.
      template {
        destination = "secrets/env"
        env         = true
        perms       = "0600"
        change_mode = "noop"

        error_on_missing_key = true

        data = <<-END
          {{ with nomadVar "nomad/jobs/sandlot" }}
          SANDLOT_DATABASE={{ .database.Value | trimSpace | toJSON }}
          AWS_ACCESS_KEY_ID={{ .access_key_id.Value | trimSpace | toJSON }}
          AWS_SECRET_ACCESS_KEY={{ .secret_access_key.Value | trimSpace | toJSON }}
          {{ end }}
        END
      }

      template {
        destination = "secrets/secret.key"
        perms       = "0600"
        change_mode = "noop"

        error_on_missing_key = true

        data = <<-END
          {{- with nomadVar "nomad/jobs/sandlot" }}{{ .secret_key.Value | base64Decode }}{{ end -}}
        END
      }

      resources {
        cpu    = 1000
        memory = var.memory
      }
    }
  }
}

// What the API answers, as far as the dashboard reads it. docs/openapi.json has the rest.

interface Token {
  id: string;
  name: string;
  kind: 'read' | 'write' | 'admin' | 'metrics';
  scope: 'project' | 'team' | 'server';
  project: string;
  createdAt: number;
  expiresAt?: number;
  revokedAt?: number;
}

interface Project {
  name: string;
  team: string;
  isolation?: string;
  defaultNetworkPolicy?: Policy;
}

interface Status {
  version: string;
  isolation: string;
  engine: string;
  token: Token;
  project: string;
  network: boolean;
  disk?: { freeBytes: number; totalBytes: number; reserveBytes: number; low: boolean };
  /** Only a cluster has it. */
  node?: { id: string; name: string; region: string; status: string };
}

interface ClusterNode {
  id: string;
  name: string;
  region: string;
  status: string;
  version: string;
  sandboxes: number;
  unsafeBytes: number;
  seenAt: number;
}

interface Policy {
  mode: 'allow-all' | 'deny-all' | 'custom';
  allowedDomains?: string[];
  allowedCIDRs?: string[];
  deniedCIDRs?: string[];
  injectionRules?: { domain: string; headerNames: string[] }[];
  forwardRules?: { domain: string; forwardURL: string }[];
  responseRules?: { domain: string; statusCode: number }[];
}

interface Sandbox {
  name: string;
  status: string;
  isolation: string;
  image: string;
  cwd: string;
  vcpus: number;
  memory: number;
  timeout: number;
  persistent: boolean;
  currentSessionId: string;
  currentSnapshotId?: string;
  tags?: Record<string, string>;
  mounts?: Record<string, { drive: string; mode?: string }>;
  secrets?: string[];
  networkPolicy?: Policy;
  networkId?: string;
  expiresAt?: number;
  createdAt: number;
  statusUpdatedAt: number;
  totalDurationMs: number;
  totalActiveCpuDurationMs: number;
  totalIngressBytes: number;
  totalEgressBytes: number;
}

interface Session {
  id: string;
  status: string;
  engine: string;
  isolation: string;
  cwd: string;
  timeout: number;
  startedAt: number;
  stoppedAt?: number;
  duration?: number;
  activeCpuDurationMs?: number;
  networkTransfer?: { ingress: number; egress: number };
  sourceSnapshotId?: string;
  stopReason?: string;
  stopDetail?: string;
  region: string;
  node?: string;
}

interface SandboxReply {
  sandbox: Sandbox;
  session: Session;
  routes: { url: string; port: number }[];
}

interface Command {
  id: string;
  name: string;
  args: string[];
  cwd: string;
  startedAt: number;
  exitCode: number | null;
  durationMs?: number;
}

interface Sample {
  time: number;
  cpuMs: number;
  memoryBytes?: number;
  ingressBytes: number;
  egressBytes: number;
}

interface FileEntry {
  name: string;
  type: string;
  size: number;
  mode: string;
  uid: number;
  gid: number;
  modifiedAt: number;
  target?: string;
}

interface Change {
  path: string;
  change: 'added' | 'changed' | 'removed' | 'unreadable';
  type: string;
  size?: number;
  target?: string;
  differences?: string[];
}

interface Decision {
  seq: number;
  time: number;
  verdict: string;
  protocol: string;
  name?: string;
  address?: string;
  port?: number;
  rule?: string;
  detail?: string;
  sent?: number;
  received?: number;
}

interface Snapshot {
  id: string;
  status: string;
  parentId?: string;
  sourceSandboxName?: string;
  creationMethod?: string;
  safe?: boolean;
  sizeBytes: number;
  createdAt: number;
  expiresAt?: number;
}

interface Drive {
  id: string;
  name: string;
  maxSizeBytes: number;
  currentSandboxName?: string;
  safe?: boolean;
  createdAt: number;
  updatedAt: number;
}

interface GuestImage {
  name: string;
  id: string;
  sizeBytes: number;
  shared: boolean;
  createdAt: number;
}

interface Usage {
  project: string;
  group?: string;
  creations: number;
  sessions: number;
  durationMs: number;
  activeCpuDurationMs: number;
  memoryMbMs: number;
  ingressBytes: number;
  egressBytes: number;
  storedBytes: number;
}

interface AuditEvent {
  time: number;
  action: string;
  token: string;
  tokenId: string;
  project: string;
  via?: string;
  sandbox?: string;
  command?: string;
  args?: string[];
  [detail: string]: unknown;
}

interface Approval {
  id: string;
  status: 'pending' | 'approved' | 'denied' | 'withdrawn';
  project: string;
  sandbox: string;
  command: string;
  args: string[];
  cwd?: string;
  env?: Record<string, string>;
  sudo: boolean;
  stdin?: string;
  requester: string;
  createdAt: number;
}

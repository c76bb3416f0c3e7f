// What pages and tabs are given.

interface View {
  project: string;
  projects: Project[];
  route: import('./route.js').Route;
  api: import('./api.js').Api;
  /** Is aborted when the view is left. */
  signal: AbortSignal;
  /** As it was at sign-in. */
  status: Status;
  mayWrite: boolean;
}

interface Page {
  title: string;
  node: HTMLElement;
  /** Takes a change of tab or query, for which the page is otherwise made again. */
  move?(route: import('./route.js').Route): void;
}

interface TabView extends View {
  /** The sandbox, as of the last poll. */
  now(): SandboxReply;
  /** Calls the listener now, and after each poll. */
  watch(listener: (reply: SandboxReply) => void): void;
}

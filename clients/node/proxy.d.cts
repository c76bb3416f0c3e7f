/** Who sent a forwarded request. All but `host` come from its signed token. */
export interface ProxyMeta {
  /** The host that the request was forwarded to. */
  host: string;
  teamId: string;
  projectId: string;
  sandboxId: string;
  sandboxName: string;
}

export type ProxyHandler = (request: Request, meta: ProxyMeta) => Response | Promise<Response>;
export type InvalidRequestProxyHandler = (
  request: Request,
  error: Error,
) => Response | Promise<Response>;

export interface SandboxProxyOptions {
  /** The Sandlot server's URL, as its tokens name it. The default is `SANDLOT_URL`. */
  issuer?: string;
  /**
   * The policy's `forwardURL`. Without it, a token must be for the URL that the request came to,
   * which is only as trustworthy as its Host header.
   */
  forwardURL?: string;
  /** The default lets in one project: `VERCEL_PROJECT_ID`, or else that of `VERCEL_OIDC_TOKEN`. */
  allow?: (sandbox: ProxyMeta) => boolean | Promise<boolean>;
  /** The default logs the reason and answers 403. */
  onInvalidRequest?: InvalidRequestProxyHandler;
}

/**
 * Like the SDK's function of this name, for requests that a Sandlot server forwards. `handler` gets
 * the request as the sandbox sent it, once its token has been verified.
 */
export function defineSandboxProxy(
  handler: ProxyHandler,
  options?: SandboxProxyOptions | InvalidRequestProxyHandler,
): (request: Request) => Promise<Response>;

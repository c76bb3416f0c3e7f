// What a denial looks like, from the guest and from the world.
import assert from 'node:assert/strict';

export const REFUSED = 'ECONNREFUSED';
/** A reset shows as the second if a write meets it. */
export const RESET = /^(ECONNRESET|EPIPE)$/;
/** What an ICMP error becomes, depending on its code. A timeout is none of them. */
export const REJECTED = /^(ECONNREFUSED|EHOSTUNREACH|ENETUNREACH|EACCES)$/;
/** For a flow that may be turned away either before or after its first bytes. */
export const TURNED_AWAY = /^(ECONNREFUSED|ECONNRESET|EPIPE)$/;

/** Asserts that `attempt` fails with that code, and that no stand-in saw any of it. */
export async function assertDenied(world, code, attempt, { lookUps = false } = {}) {
  const seen = await world.during(() => assert.rejects(attempt, { code }));
  assert.deepEqual(lookUps ? seen.filter(({ at }) => at !== world.resolver) : seen, []);
}

/** As `assertDenied`, for a name that is allowed but leads where it may not. */
export const assertNotDialled = (world, attempt) =>
  assertDenied(world, TURNED_AWAY, attempt, { lookUps: true });

/** A rule that sets these headers. */
export const inject = (headers, match) => ({ ...(match && { match }), transform: [{ headers }] });

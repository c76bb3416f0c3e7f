// The sign-in's secret. It is no cookie, so the browser never sends it unasked, and localStorage
// belongs to one port, unlike cookies.

const KEY = 'sandlot.signIn';

/** Gets a `change` event, whose detail may say why the secret went, from any tab. */
export const secretEvents = new EventTarget();

export const readSecret = () => localStorage.getItem(KEY);

/** @param {string} secret */
export const keepSecret = (secret) => localStorage.setItem(KEY, secret);

/**
 * Leaves a newer secret alone.
 * @param {string | null} secret @param {string} reason
 */
export function dropSecret(secret, reason) {
  if (!secret || readSecret() !== secret) return;
  localStorage.removeItem(KEY);
  secretEvents.dispatchEvent(new CustomEvent('change', { detail: reason }));
}

addEventListener('storage', ({ key }) => {
  if (key === KEY || key === null) secretEvents.dispatchEvent(new CustomEvent('change'));
});

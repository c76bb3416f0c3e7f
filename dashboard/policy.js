// Network policies, between the form that the API shows and the one that it takes.
import { count } from './format.js';

/** @typedef {{mode: string, domains: string[], allowed: string[], denied: string[]}} Draft */

/** @type {Policy} */
const DEFAULT = { mode: 'allow-all' };

export function describePolicy(policy = DEFAULT) {
  if (policy.mode !== 'custom') return policy.mode === 'allow-all' ? 'Allow all' : 'Deny all';
  const { domains, allowed, denied } = draftOf(policy);
  const parts = [
    domains.includes('*') ? 'all domains' : count(domains.length, 'domain'),
    allowed.length > 0 && count(allowed.length, 'range'),
  ];
  const but = denied.length > 0 ? `; denies ${count(denied.length, 'range')}` : '';
  return `Allows ${parts.filter(Boolean).join(' and ')}${but}`;
}

/** @returns {Draft} */
export const draftOf = (policy = DEFAULT) => ({
  mode: policy.mode,
  domains: policy.allowedDomains ?? [],
  allowed: policy.allowedCIDRs ?? [],
  denied: policy.deniedCIDRs ?? [],
});

/** @param {Draft} draft */
export const requestOf = ({ mode, domains, allowed, denied }) =>
  mode === 'custom' ? { allow: domains, subnets: { allow: allowed, deny: denied } } : { mode };

/** The API shows these without their values, so they cannot be sent back. */
export const rulesOf = ({
  injectionRules = [],
  forwardRules = [],
  responseRules = [],
} = DEFAULT) => [
  ...injectionRules.map((rule) => `${rule.domain} sets ${rule.headerNames.join(', ')}`),
  ...forwardRules.map((rule) => `${rule.domain} forwards to ${rule.forwardURL}`),
  ...responseRules.map((rule) => `${rule.domain} answers ${rule.statusCode}`),
];

"""Gives and updates a policy with vercel-sandbox, and prints what the guest gets under each."""

import json
import sys

import loopback_only

loopback_only.install()
from vercel.sandbox import sync as sdk  # noqa: E402

script, cidr = sys.argv[1:]
rule = sdk.NetworkPolicyRule(
    match=sdk.NetworkPolicyRequestMatcher(path=sdk.NetworkPolicyMatcher.starts_with("/v1")),
    transform=[sdk.NetworkPolicyTransform(headers={"x-key": "secret"})],
)
with sdk.create_sandbox(network_policy=sdk.NetworkPolicy.custom({"api.test": [rule]})) as box:
    outputs = [box.run_process("bash", ["-c", script], capture_output=True).stdout]
    subnets = sdk.NetworkPolicySubnets(allow=[cidr])
    box.update_network_policy(sdk.NetworkPolicy.custom(subnets=subnets))
    outputs.append(box.run_process("bash", ["-c", script], capture_output=True).stdout)
print(json.dumps(outputs))

"""Verifies the requests that a policy's forwardURL sends.

Nothing in a token chooses how it is checked: the issuer and the algorithm are ours to name.
"""

import base64
import hashlib
import json
import os
import re
import threading
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

__all__ = ["Forwarded", "InvalidRequestError", "Verifier"]

_CLOCK_SLACK_S = 60
_KEYS_FRESH_S = 600
# So often at most may a token that names an unknown key make us fetch the keys again.
_KEYS_RETRY_S = 30
_FETCH_S = 10
_KEYS_MAX_BYTES = 1 << 20
_MODULUS_MIN_BYTES = 256
# The DER that precedes a SHA-256 digest in a signature (RFC 8017, section 9.2).
_SHA256_INFO = bytes.fromhex("3031300d060960864801650304020105000420")
_URL_PARTS = {"scheme": r"https?", "host": r"[\w.-]+", "port": r"\d+", "path": r"/\S*"}


class InvalidRequestError(Exception):
    """The request is not to be trusted. Answer it with 403."""


@dataclass(frozen=True)
class Forwarded:
    """What the sandbox asked for, and who it is."""

    url: str
    team_id: str
    project_id: str
    sandbox_id: str
    sandbox_name: str


def _decode(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


def _decode_object(part: str) -> dict[str, Any]:
    try:
        value = json.loads(_decode(part))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _is_signed(message: bytes, signature: bytes, modulus: int, exponent: int) -> bool:
    """Builds the one valid padding and compares it whole, so that none is ever parsed."""
    size = (modulus.bit_length() + 7) // 8
    number = int.from_bytes(signature, "big")
    if size < _MODULUS_MIN_BYTES or len(signature) != size or number >= modulus:
        return False
    digest = b"\0" + _SHA256_INFO + hashlib.sha256(message).digest()
    expected = b"\0\1" + digest.rjust(size - 2, b"\xff")
    return pow(number, exponent, modulus) == int.from_bytes(expected, "big")


def _text(values: Mapping[str, Any], name: str, pattern: str = r".+") -> str:
    value = values.get(name)
    if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
        raise InvalidRequestError(f"{name} is missing or malformed")
    return value


class Verifier:
    """Accepts what one project's sandboxes send to one forwardURL. Threads may share it."""

    def __init__(self, *, forward_url: str, project_id: str, issuer: str | None = None) -> None:
        """`issuer` is the Sandlot server's URL, as its tokens name it, or else SANDLOT_URL."""
        self._issuer = (issuer or os.environ.get("SANDLOT_URL", "")).rstrip("/")
        if not re.match("https?://", self._issuer):
            raise ValueError("set SANDLOT_URL, or pass issuer: an http or https URL")
        self._required = {
            "iss": self._issuer,
            "aud": forward_url.rstrip("/"),
            "project_id": project_id,
        }
        self._lock = threading.Lock()
        self._keys: dict[str, tuple[int, int]] = {}
        self._fetched_at = float("-inf")

    def verify(self, headers: Mapping[str, str]) -> Forwarded:
        """Raises InvalidRequestError. It blocks while it fetches keys, which it then keeps."""
        lower = {name.lower(): value for name, value in headers.items()}
        scheme, host, port, path = (
            _text(lower, f"vercel-forwarded-{part}", form) for part, form in _URL_PARTS.items()
        )
        claims = self._claims(_text(lower, "vercel-sandbox-oidc-token", r"[\w-]+(\.[\w-]+){2}"))
        for name, wanted in self._required.items():
            if claims.get(name) != wanted:
                raise InvalidRequestError(f"the token's {name} is not {wanted}")
        expiry = claims.get("exp")
        if not isinstance(expiry, int) or expiry + _CLOCK_SLACK_S <= time.time():
            raise InvalidRequestError("the token has expired")
        return Forwarded(
            url=f"{scheme}://{host}:{port}{path}",
            team_id=_text(claims, "team_id"),
            project_id=_text(claims, "project_id"),
            sandbox_id=_text(claims, "sandbox_id"),
            sandbox_name=_text(
                claims, "sandbox_name" if "sandbox_name" in claims else "sandbox_id"
            ),
        )

    def _claims(self, token: str) -> dict[str, Any]:
        head, body, signature = token.split(".")
        header = _decode_object(head)
        if header.get("alg") != "RS256":
            raise InvalidRequestError("the token is not signed with RS256")
        key = self._key(_text(header, "kid"))
        # No base64 has such a length.
        decoded = _decode(signature) if len(signature) % 4 != 1 else b""
        if not key or not _is_signed(f"{head}.{body}".encode(), decoded, *key):
            raise InvalidRequestError(f"the token is not signed by {self._issuer}")
        return _decode_object(body)

    def _key(self, key_id: str) -> tuple[int, int] | None:
        with self._lock:
            max_age = _KEYS_FRESH_S if key_id in self._keys else _KEYS_RETRY_S
            if time.monotonic() - self._fetched_at >= max_age:
                self._keys = self._fetch_keys()
                self._fetched_at = time.monotonic()
            return self._keys.get(key_id)

    def _fetch_keys(self) -> dict[str, tuple[int, int]]:
        def number(text: str) -> int:
            return int.from_bytes(_decode(text), "big")

        url = f"{self._issuer}/.well-known/jwks"
        try:
            with urllib.request.urlopen(url, timeout=_FETCH_S) as response:
                if response.url != url:
                    raise ValueError("it redirects")
                keys = json.loads(response.read(_KEYS_MAX_BYTES))["keys"]
            return {k["kid"]: (number(k["n"]), number(k["e"])) for k in keys if k["kty"] == "RSA"}
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            raise InvalidRequestError(f"cannot read the keys at {url}: {error}") from error

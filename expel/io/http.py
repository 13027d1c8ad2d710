"""What our HTTP clients share: the name that we give to sites, and the message for a refused certificate."""

import ssl
from importlib.metadata import version

import httpx2


def user_agent(contact: str = "") -> dict[str, str]:
    return {"User-Agent": f"expel/{version('expel')} ({contact or 'LLM agent benchmarks'}) httpx/{httpx2.__version__}"}


def refused_certificate(error: BaseException | None, server: str) -> str | None:
    """The message, if that is the cause of the error. Clients report it as any other failure to connect."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    advice = "If a private authority signed it, set SSL_CERT_FILE to that authority's certificate."
    return f"The certificate of {server} was refused. {advice} ({error})" if error else None

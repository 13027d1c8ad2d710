"""What every model that runs in this process needs before it loads."""

import os
from importlib.util import find_spec

from expel.core.errors import InputError


def silence_telemetry() -> None:
    """Call before importing onnxruntime or the hub client: they read these once."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def require_local_extra(purpose: str) -> None:
    if find_spec("sentence_transformers") is None:
        raise InputError(f"{purpose} needs the 'local' extra. In expel's folder, run: pip install \".[local]\"")

"""What every model that runs in this process needs before it loads."""

import os

from expel.io.extras import require_extra


def silence_telemetry() -> None:
    """Call before importing onnxruntime or the hub client: they read these once."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def require_local_extra(purpose: str) -> None:
    require_extra("local", purpose, "sentence_transformers")

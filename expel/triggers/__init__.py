"""When an insight is due. Only the standard library is imported here, so that a hook starts fast."""

"""The pages, the HTTP API and the proxy of `expel serve`; and `expel mcp`."""

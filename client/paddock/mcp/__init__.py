"""The server behind `paddock mcp`. docs/agents.md describes its tools."""

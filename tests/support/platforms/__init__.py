"""Mocks of the chat platforms, which the real SDKs talk to. Each holds a bot to its documented limits."""

"""The methods, their networks, the runtimes that run those, and the shipped models."""

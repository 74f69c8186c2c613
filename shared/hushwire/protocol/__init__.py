"""The bytes and topics that pass between agent and service. Nothing here does any I/O."""

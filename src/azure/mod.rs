//! Reads and writes Azure through its Resource Manager (ARM).

"""The Timbrel daemon. Plugins import `timbrel.api`; clients import `timbrel.protocol`."""

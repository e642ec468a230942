"""Databases and scenarios for the tests of the odbc source."""

"""Campaigns that try many programs, and boil their failures down to distinct faults."""

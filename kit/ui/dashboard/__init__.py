"""The dashboard, which starts and follows a hunt."""

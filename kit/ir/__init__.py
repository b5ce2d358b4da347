"""The immutable representation of Relay programs, and its text form."""

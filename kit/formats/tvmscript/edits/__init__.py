"""The reducer's edits of a TVMScript module. Results are unparsed, so comments are lost."""

"""The TVMScript format: modules that run as they were written.

This package works on Python's syntax tree. It neither imports TVM nor evaluates the text.

- `format` and `module` are the interface to the rest of the kit.
- `finding`, `extraction` and `metadata` take a module and its constants out of pasted text.
- `permitted` checks an untrusted module against `allow_list`.
- `syntax`, `bindings` and `traits` answer questions about a module, and `outline` draws it.
- `editing` changes source text and keeps its comments. `porting` uses it to adapt to a release.
- `trees` builds new syntax trees, for the reducer (`edits`) and for localisation (`watching`).
- `translation` turns Relax into the kit's IR and `kernels` evaluates prim_funcs, so that TVM's
  results can be checked against the reference. Both use `arithmetic`.
"""

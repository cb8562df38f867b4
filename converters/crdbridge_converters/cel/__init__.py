"""CEL, as the apiserver evaluates a CRD's validations. Rules and validation both use `runtime.Program`.

The C++ library, which is large and imported only when needed, parses an expression and checks its types
(`syntax`). It does not evaluate: its values differ from those of Go's library, which the apiserver has.
`values`, `standard` and `kubernetes` hold the types and the functions.
"""

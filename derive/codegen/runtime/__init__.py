"""Runtime functions whose source is copied into the generated modules that call them.

They may import only NumPy, the standard library and each other. Their names start with an
underscore, which no Python name for a problem's variable does, so nothing can shadow them.
"""

"""The Neural Module Network: layouts, modules, text encoders and their fusion."""

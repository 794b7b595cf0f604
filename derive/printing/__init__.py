"""Printers for expressions and derivations: text, LaTeX, Markdown, HTML, PDF and source."""

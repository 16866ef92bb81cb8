"""Relabelling, dropping and undoing, which change only the table."""

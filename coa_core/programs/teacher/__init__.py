"""The multi-agent teacher."""

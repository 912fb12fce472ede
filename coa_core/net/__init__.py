"""HTTP, the settings of outside services, and the cache of their replies."""

# The quickstart is params.yaml as it stands.

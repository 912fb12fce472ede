# The quickstart: the built-in world and two small models, sized for 2 CPU cores.

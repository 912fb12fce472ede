"""One plan for the devices: what each stage holds at once, and where it goes."""

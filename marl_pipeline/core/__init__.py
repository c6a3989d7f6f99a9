"""What all other parts share: interfaces, metrics, seeding, plug-in lookup, errors and files."""

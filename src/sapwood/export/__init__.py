"""A model in other forms, for people and for other systems."""

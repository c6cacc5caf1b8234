"""The tables of whom agents and skills are shared with."""

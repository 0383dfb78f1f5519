"""From files to validated steps that know their lines."""
